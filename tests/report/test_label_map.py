import numpy as np
import pytest
from matplotlib.colors import to_rgb

from rsfeature.assessment.audit import Audit
from rsfeature.io.discovery.inputs import open_single_scene
from rsfeature.io.labels.loading import load_labels
from rsfeature.legend import MapClass
from rsfeature.options import LabelOptions, SceneOptions
from rsfeature.report.label_map import build_label_review
from tests.helpers import write_raster

CLASSES = [MapClass(0, "a", "#ff0000"), MapClass(2, "b", "#0000ff")]


@pytest.mark.parametrize("side", [50, 700, 2000])
def test_single_labelled_pixel_is_drawn_at_its_position(tmp_path, side):
    path = write_raster(tmp_path / "map.tif", np.full((side, side), 2, np.uint8), nodata=255)
    values = np.ma.masked_all((side, side), np.uint8)
    values[side // 5, side // 2] = 0
    tiles = [(open_single_scene(path, SceneOptions()), str(path))]
    image = build_label_review(
        CLASSES, tiles, load_labels(values, LabelOptions()), Audit((), 1)
    ).label_map.image
    positions = np.argwhere((image[..., :3] == 255 * np.array(to_rgb("red"))).all(axis=-1))
    np.testing.assert_allclose(positions.mean(axis=0) / len(image), [0.2, 0.5], atol=0.011)
    assert image[0, 0].tolist() == [178, 178, 255, 255]
