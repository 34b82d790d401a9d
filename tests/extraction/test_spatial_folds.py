import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window
from scipy import ndimage

import rsfeature
from rsfeature.extraction.morton import MAX_CELL_COUNT, QuadtreeCells
from rsfeature.extraction.pixel_runs import encode_runs, split_runs
from rsfeature.extraction.spatial_folds import EDGE_OFFSETS, label_components
from rsfeature.io.labels.aligned import LabelledPixels
from tests.helpers import write_raster
from tests.labelling import extract_labels, join_notes, make_field, write_vectors


def tabulate_sample_folds(field_ids, labels):
    """Return the class, field id and fold of the sampled pixels of a scene whose values are `field_ids`."""
    samples = extract_labels(np.stack([field_ids, field_ids]).astype(float), labels).samples
    return pd.DataFrame({"class": samples.classes, "field": samples.values[:, 0], "fold": samples.folds})


@given(st.integers(0, 1000), st.floats(0.2, 0.8))
def test_label_components_matches_scipy(seed, density):
    mask = np.random.default_rng(seed).random((30, 30)) < density
    expected, component_count = ndimage.label(mask)
    components = label_components(np.argwhere(mask) - 7.5, EDGE_OFFSETS)
    assert len(set(components)) == len(set(zip(components, expected[mask], strict=True))) == component_count


@given(st.integers(1, 29_999))
def test_quadtree_cells_merge_is_independent_of_partition(split_index):
    codes = np.random.default_rng(0).permutation(10**6)[:30_000]
    whole, left, right = (
        QuadtreeCells.from_codes(part, np.ones_like(part))
        for part in (codes, codes[:split_index], codes[split_index:])
    )
    merged = left + right
    assert len(whole.first_codes) <= MAX_CELL_COUNT
    np.testing.assert_equal(vars(merged), vars(whole))


@pytest.mark.parametrize(("side", "gap"), [(3, 1), (8, 0), (40, 16)])
def test_folds_keep_fields_whole_and_are_balanced(side, gap):
    field_mask = np.pad(np.ones((side, side), int), (0, gap))
    field_ids = np.arange(1, 401).reshape(20, 20)
    classes = 1 + np.random.default_rng(0).integers(0, 4, (20, 20))
    table = tabulate_sample_folds(np.kron(field_ids, field_mask), np.kron(classes, field_mask))
    assert table.groupby("field").fold.nunique().max() == 1
    assert pd.crosstab(table["class"], table.fold, normalize="index").to_numpy().min() > 0.1


def test_nearby_fields_share_fold():
    field_ids = np.kron(np.arange(1, 21), np.array([[1, 1, 1, 0, 1, 1, 1] + [0] * 9] * 4))
    assert tabulate_sample_folds(field_ids, field_ids > 0).groupby("field").fold.nunique().max() == 1


def test_single_field_is_split_into_strips():
    rows = np.broadcast_to(np.arange(1, 51)[:, None], (50, 10))
    table = tabulate_sample_folds(rows, np.ones((50, 10)))
    assert sorted(table.groupby("fold").field.agg(["min", "max"]).to_numpy().tolist()) == [
        [top + 1, top + 10] for top in range(0, 50, 10)
    ]
    assert "one connected patch" in join_notes(extract_labels(rows[None], np.ones((50, 10))))


@pytest.mark.parametrize("label_format", ["polygons", "raster"])
def test_validation_error_is_near_chance_without_class_signal(tmp_path, label_format):
    rng, errors = np.random.default_rng(0), []
    field_mask, classes = np.pad(np.ones((7, 7), np.uint8), (0, 2)), 1 + rng.permutation(36).reshape(6, 6) % 3
    polygons = [make_field(9 * column, 9 * row, 7, 7) for row, column in np.ndindex(6, 6)]
    labels = {
        "polygons": write_vectors(tmp_path / "a.gpkg", polygons, {"class": classes.ravel()}),
        "raster": write_raster(tmp_path / "a.tif", np.kron(classes, field_mask)),
    }[label_format]
    for _ in range(2):
        pixels = np.kron(rng.normal(0, 10, (12, 6, 6)), field_mask) + rng.normal(100, 1, (12, 54, 54))
        errors.append(rsfeature.train(write_raster(tmp_path / "scene.tif", pixels), labels).validation.error)
    assert np.mean(errors) > 0.5  # chance is 2/3, and per-pixel folds give nearly 0


@given(st.integers(0, 1000), st.integers(0, 4))
def test_runs_contain_each_valid_pixel_once_within_one_cell(seed, level):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=(9, 4)).repeat(rng.integers(1, 12, 4), axis=1)
    pixel_indices = np.flatnonzero(labels)
    labelled_pixels = LabelledPixels(
        Window(5, 3, *labels.shape[::-1]),
        pixel_indices,
        labels.flat[pixel_indices],
        np.full(len(pixel_indices), -1),
    )
    is_valid, visit_counts = rng.random(len(pixel_indices)) < 0.9, np.zeros(len(pixel_indices), int)
    for class_id, runs in encode_runs(labelled_pixels, is_valid).items():
        for start, stop in split_runs(runs, labelled_pixels, level):
            part = labelled_pixels[np.arange(start, stop)]
            assert set(part.class_ids) == {class_id}
            assert len(set(part.rows)) == len(set(part.columns >> level)) == 1
            visit_counts[start:stop] += 1
    np.testing.assert_array_equal(visit_counts, is_valid)
