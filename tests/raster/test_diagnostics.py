import logging
from dataclasses import replace

import numpy as np
import pytest

import rsfeature
from rsfeature.raster.diagnostics import diagnose_scene, explain_nodata
from tests.helpers import make_three_class_scene, write_raster
from tests.scenes import find_single_scene, make_transform

PIXELS, LABELS = make_three_class_scene(40, 40)
IS_EXCLUDED = np.broadcast_to(np.arange(40)[:, None] >= 6, (40, 40))  # 85%


def list_mask_notes(scene):
    return [note for note in diagnose_scene(scene) if "of the pixels" in note]


def test_mask_that_excludes_nothing_has_no_note(tmp_path):
    mask = write_raster(tmp_path / "m.tif", np.zeros((40, 40), "u1"))
    assert list_mask_notes(find_single_scene(write_raster(tmp_path / "a.tif", PIXELS), mask=mask)) == []


def test_masks_of_stack_share_one_note(tmp_path):
    for day, row_count in enumerate([0, 10, 20, 40, 40], 1):
        clouds = np.broadcast_to(np.arange(40)[:, None] < row_count, (1, 40, 40))
        write_raster(
            tmp_path / f"2020-06-0{day}.tif", np.concatenate([PIXELS, clouds]), names=[*"abcd", "cloud"]
        )
    assert list_mask_notes(find_single_scene(tmp_path, stack=True)) == [
        "The 5 masks exclude 55.0% of the pixels on average; 2 exclude all."
    ]


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        ("mask", "the mask (clouds.tif) masks 85.0%"),
        ("fill", "fill of 65535 in every band covers 85.0%"),
        ("nodata", "the nodata value 7, in band 3 above all, covers 85.0%"),
    ],
)
def test_map_of_mostly_nodata_warns_of_cause_also_when_kept(tmp_path, model_file, caplog, cause, expected):
    pixels, options = PIXELS.copy(), {}
    if cause == "mask":
        options["mask"] = write_raster(tmp_path / "clouds.tif", IS_EXCLUDED.astype("u1"))
    else:
        pixels[2 if cause == "nodata" else slice(None), IS_EXCLUDED] = 7 if cause == "nodata" else 65535
    path = write_raster(tmp_path / "a.tif", pixels, nodata=7)
    for status in "done", "kept":
        caplog.clear()
        (result,) = rsfeature.classify(model_file, path, tmp_path / "map.tif", **options)
        (warning,) = (record.getMessage() for record in caplog.records if record.levelno == logging.WARNING)
        assert (result.status, result.notes[-1]) == (status, f"85% of the map is nodata: {expected}.")
        assert warning == f"a: {result.notes[-1]}"


def test_warning_names_band_file_that_covers_little(tmp_path, model_file):
    for index, plane in enumerate(PIXELS):
        write_raster(tmp_path / "in" / f"B{index + 1}.tif", plane)
    (result,) = rsfeature.classify(model_file, tmp_path / "in", tmp_path / "full.tif")
    assert not any("nodata" in note for note in result.notes)
    scene = result.scene
    shifted = find_single_scene(
        write_raster(tmp_path / "far.tif", PIXELS, transform=make_transform(30, 500_900))
    )
    scene = replace(
        scene,
        source_bands=(
            *scene.source_bands[:3],
            replace(scene.source_bands[3], source=shifted.source_bands[0].source, index=3),
        ),
    )
    assert explain_nodata(scene, range(4), 1200) == "75% of the map is nodata: far.tif does not cover 75.0%."
