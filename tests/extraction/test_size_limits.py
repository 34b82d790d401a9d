import numpy as np
import pandas as pd
import pytest

import rsfeature
from rsfeature import RsfeatureError, limits
from rsfeature.model.file import encode_model
from tests.helpers import make_three_class_scene


def test_501_classes_are_rejected():
    labels = np.arange(1, 502)[:, None].repeat(4, axis=1)
    with pytest.raises(RsfeatureError, match="more than 500"):
        rsfeature.train(np.zeros((2, *labels.shape)), labels)
    tables = [pd.DataFrame({"class": part, "b1": 0.5}) for part in np.array_split(labels[:, 0], 2)]
    with pytest.raises(RsfeatureError, match="more than 500"):
        rsfeature.train(labels=tables)


@pytest.mark.parametrize(
    ("class_count", "options"), [(30, {}), (3, {"subclasses": 8}), (12, {"method": "none"})]
)
def test_oversized_model_is_rejected_before_pixels_are_read(class_count, options):
    labels = np.arange(1, class_count + 1)[:, None]
    with pytest.raises(RsfeatureError, match="limit of 1,000,000,000 bytes"):
        rsfeature.train(np.full((2000, *labels.shape), np.nan), labels, **options)


@pytest.mark.parametrize("options", [{"method": "none"}, {"k": 2, "method": "pca"}])
def test_size_limit_bounds_actual_size_closely(monkeypatch, options):
    inputs, options = (
        make_three_class_scene(band_count=200),
        options | {"regularize": "none", "subclasses": 1},
    )
    size = len(encode_model(rsfeature.train(*inputs, **options)))
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", size - 1)
    with pytest.raises(RsfeatureError, match="would exceed"):
        rsfeature.train(*inputs, **options)
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", size * (2 if options["method"] == "none" else 1.1))
    rsfeature.train(*inputs, **options)


def test_selection_of_subclasses_stays_within_size_limit(monkeypatch):
    truth = np.repeat([1, 2], 16)[None].repeat(32, axis=0)
    modes = truth + 2 * (np.arange(32)[:, None] % 2)  # the two modes of each class alternate along a line
    pixels = np.random.default_rng(0).normal(10 * modes, size=(8, 32, 32))
    assert len(rsfeature.train(pixels, truth).rule.owners) > 2
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 8000)
    assert len(rsfeature.train(pixels, truth).rule.owners) == 2
