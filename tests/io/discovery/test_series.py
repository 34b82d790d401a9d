"""Dates, periods and masks of the acquisitions that discovery passes to `stack_dates`."""

import csv
from pathlib import Path

import numpy as np
import pytest
import rasterio

from rsfeature import RsfeatureError
from rsfeature.io.discovery import acquisitions, stacking
from rsfeature.raster.grid import Grid
from rsfeature.raster.scene import UnreadableScene
from tests.helpers import make_three_class_scene, write_raster
from tests.scenes import find_all_scenes, find_single_scene, make_transform, read_block

PIXELS, TRUTH = make_three_class_scene()
CLOUDS = (TRUTH == 1).astype("u1")
EAST = make_transform(30, x=500_960)
DAYS = ["2020-02-01", "2020-06-01", "2021-03-01"]


def write_files(directory, stems, pixels=PIXELS, **profile):
    return [write_raster(directory / f"{stem}.tif", pixels, **profile) for stem in stems]


def list_mask_stems(raster):
    return [Path(mask.source_band.source.name).stem for mask in raster.masks]


@pytest.fixture
def find_members(monkeypatch):
    """A function that returns the `RasterMetadata` of each acquisition of the only stack."""
    calls, stack_dates = [], stacking.stack_dates

    def record_call(rasters, *arguments):
        calls.append(rasters)
        return stack_dates(rasters, *arguments)

    def find(*locations, **options):
        find_single_scene(*locations, **{"stack": True} | options)
        return calls[-1]

    monkeypatch.setattr(stacking, "stack_dates", record_call)
    return find


@pytest.mark.parametrize("bands", [["B02", "B08"], ["evi", "ndvi"], ["B04"], ["ndvi"]], ids=str)
@pytest.mark.parametrize(
    "template",
    ["x_{day}_{band}", "{band}_{day}", "{day}/{band}", "{band}/{day}", "{nested}/0/{band}", "{day}/x/{band}"],
)
def test_band_files_form_one_acquisition_for_each_date(tmp_path, find_members, template, bands):
    stems = [
        template.format(day=day, band=band, nested=day.replace("-0", "/")) for day in DAYS for band in bands
    ]
    files = write_files(tmp_path, stems, PIXELS[0])
    for locations in [tmp_path], files[::-1]:
        members = find_members(*locations)
        assert [str(member.date) for member in members] == DAYS
        (names,) = {tuple(item.band.name for item in member.source_bands) for member in members}
        assert len(names) == 1 if len(bands) == 1 else list(names) == bands


@pytest.mark.parametrize(
    "template", ["x_20200601T10{}_{}", "{1}_2020-06-01T10{0}", "x{}_20200601_{}", "{1}_20200601_x{0}"]
)
def test_band_files_of_two_acquisitions_on_one_day_stay_apart(tmp_path, find_members, template):
    write_files(
        tmp_path, [template.format(n, band) for n in ("0409", "1125") for band in ("B2", "B3")], PIXELS[0]
    )
    members = find_members(tmp_path)
    sources = [["0409" in Path(item.source.name).name for item in member.source_bands] for member in members]
    assert sources == [[True, True], [False, False]]


def test_undated_raster_beside_single_band_series_is_skipped(tmp_path, find_members):
    write_files(tmp_path, ["dem", *(f"ndvi_{day}" for day in DAYS)], PIXELS[0])
    members = find_members(tmp_path)
    assert [str(member.date) for member in members] == DAYS
    assert "bands: dem.tif." in members[0].notes[-1]


@pytest.mark.parametrize(
    ("stems", "pattern"), [(["radar/{}_VV", "radar/{}_VH"], ""), (["L8_{}_B4", "L8_{}_B5"], "*.tif")]
)
def test_band_files_join_multiband_scenes_as_acquisitions(tmp_path, find_members, stems, pattern):
    write_files(tmp_path, [f"S2_{day}" for day in DAYS[:2]])
    write_files(tmp_path, [stem.format(day) for day in DAYS[1:] for stem in stems], PIXELS[0])
    members = [(str(item.date), len(item.source_bands)) for item in find_members(tmp_path / pattern)]
    assert members == [(DAYS[0], 4), (DAYS[1], 2), (DAYS[1], 4), (DAYS[2], 2)]


def test_files_of_one_band_with_other_suffixes_are_not_copies(tmp_path):
    files = write_files(tmp_path, ["B4_autumn", "B4_spring"], PIXELS[0])
    assert [scene.files for scene in find_all_scenes(tmp_path)] == [(str(file),) for file in files]


def test_date_that_lacks_unnamed_band_is_rejected(tmp_path):
    files = write_files(tmp_path, [f"{day}_{band}" for day in DAYS for band in ("p", "q")], PIXELS[0])
    files[3].unlink()
    with pytest.raises(RsfeatureError, match=r"2020-06-01_p.tif lacks a band file like .*_q"):
        find_all_scenes(tmp_path, stack=True)


def test_directory_of_all_scenes_gives_no_date(tmp_path, find_members):
    directory = tmp_path / "export_20240301"
    files = write_files(directory, ["spring", "autumn"])
    write_files(tmp_path, ["labels"], TRUTH)
    for location in directory, tmp_path:
        assert [member.date for member in find_members(location)] == [None, None]
    assert str(find_single_scene(files[0]).date) == "2024-03-01"


@pytest.mark.parametrize(
    ("namespace", "key"),
    [(None, "SENSING_TIME"), (None, "DATE_ACQUIRED"), ("IMAGERY", "ACQUISITIONDATETIME")],
)
def test_acquisition_tag_precedes_directory_name(tmp_path, find_members, namespace, key):
    for path, day in zip(write_files(tmp_path, [f"2024-01-0{n}/x" for n in (3, 2, 1)]), DAYS, strict=True):
        with rasterio.open(path, "r+") as dataset:
            dataset.update_tags(TIFFTAG_DATETIME="2025:01:01 00:00:00")
            dataset.update_tags(ns=namespace, **{key: f"{day} 10:00:00"})
    assert [str(member.date) for member in find_members(tmp_path, datetime="2020")] == DAYS[:2]


def test_unreadable_acquisition_fails_only_its_stack(tmp_path):
    files = write_files(tmp_path, [f"west_{day}" for day in DAYS])
    write_files(tmp_path, [f"east_{day}" for day in DAYS], transform=EAST)
    files[1].write_bytes(b"II*\0")
    east, west = find_all_scenes(tmp_path, stack=True)
    assert (east.name, isinstance(east, UnreadableScene), west.name) == ("east", False, "west")
    assert files[1].name in west.error
    files[1].rename(tmp_path / "2020-06-01.tif")
    with pytest.raises(RsfeatureError, match=r"2020-06-01\.tif"):
        find_all_scenes(tmp_path, stack=True)


@pytest.mark.parametrize("bands", [["B2", "B3"], ["B2", "B3", "B4"], ["p", "q"], ["p"]], ids=str)
def test_unreadable_band_file_fails_its_stack(tmp_path, bands):
    files = write_files(tmp_path, [f"{band}_{day}" for day in DAYS for band in bands], PIXELS[0])
    files[-1].write_bytes(b"II*\0")
    with pytest.raises(RsfeatureError, match=DAYS[-1]):
        find_all_scenes(tmp_path, stack=True)


@pytest.mark.parametrize("template", ["x_{}", "{}/x"])
def test_datetime_excludes_scenes_and_masks_even_if_unreadable(tmp_path, find_members, template):
    scenes = write_files(tmp_path / "scenes", map(template.format, DAYS))
    write_files(tmp_path / "masks", map(template.format, [*DAYS[:2], "2019-01-01"]), CLOUDS)
    scenes[2].write_bytes(b"II*\0")
    members = find_members(tmp_path / "scenes", datetime="2020-02-01/2020-06", mask=tmp_path / "masks")
    assert [(str(member.date), len(member.masks)) for member in members] == [(day, 1) for day in DAYS[:2]]


def test_datetime_selects_dates_that_are_bands(tmp_path):
    write_files(tmp_path, [f"ndvi_{day}" for day in DAYS], PIXELS[0])
    assert [band.name for band in find_single_scene(tmp_path, datetime="2020").bands] == DAYS[:2]


def test_empty_period_and_undated_scene_are_rejected(tmp_path):
    write_files(tmp_path, DAYS)
    write_files(tmp_path, ["dem"], PIXELS[0])
    assert len(find_all_scenes(tmp_path, datetime="2020")) == 2
    with pytest.raises(RsfeatureError, match=r"'2019' includes no scene.*2020-02-01.tif.*2021-03-01.tif"):
        find_all_scenes(tmp_path, datetime="2019")
    write_files(tmp_path, ["composite"])
    with pytest.raises(RsfeatureError, match=r"needs the date of .*composite.tif"):
        find_all_scenes(tmp_path, datetime="2020")


@pytest.mark.parametrize(
    "pairs",
    [
        {"a_20200201": "z_2020-02-01", "b_20200601": "y_2020-06-01"},
        {"a_20200201T100409": "z_2020-02-01T10-04-09", "b_20200201T101125": "y_2020-02-01T10-11-25"},
        {f"{name}_33TVM_{day}_L2A": f"mask_{day}_{name}" for name in ("S2A", "S2B") for day in DAYS},
        {"autumn": "autumn_clouds", "spring": "spring_clouds"},
        {"img_1_2": "cloud_01_02", "img_2_1": "cloud_02_01"},
        {"a_20200201": "lakes", "a_20200601": "lakes"},
    ],
    ids=["date", "time", "date and name", "name", "numbers", "static"],
)
@pytest.mark.parametrize(("directory", "pattern"), [("../m", ""), ("m", ""), ("m/deep", ""), ("m", "*.tif")])
def test_masks_are_paired_with_scenes(tmp_path, pairs, directory, pattern):
    write_files(tmp_path / "scenes", pairs)
    write_files(tmp_path / "scenes" / directory, pairs.values(), CLOUDS)
    mask = tmp_path / "scenes" / directory.removesuffix("/deep") / pattern
    scenes = find_all_scenes(tmp_path / "scenes", mask=mask)
    assert {scene.name: list_mask_stems(scene) for scene in scenes} == {k: [v] for k, v in pairs.items()}
    assert not any("Skipped" in note for scene in scenes for note in scene.notes)
    np.testing.assert_array_equal(read_block(scenes[0]).masked, CLOUDS)


def test_masks_are_paired_by_footprint_and_coverage(tmp_path):
    write_files(tmp_path / "scenes", [f"west_{day}" for day in DAYS[:2]])
    write_files(tmp_path / "scenes", [f"east_{day}" for day in DAYS[:2]], transform=EAST)
    write_files(tmp_path / "masks", [f"a_{DAYS[0]}"], CLOUDS[::2, ::2], transform=make_transform(60))
    write_files(tmp_path / "masks", [f"b_{DAYS[0]}"], CLOUDS, transform=EAST)
    write_files(tmp_path / "masks", [f"mosaic_{DAYS[1]}"], np.tile(CLOUDS, 2))
    scenes = find_all_scenes(tmp_path / "scenes", mask=tmp_path / "masks")
    assert [list_mask_stems(scene)[0][:-11] for scene in scenes] == ["b", "mosaic", "a", "mosaic"]
    write_files(tmp_path / "masks", [f"mosaic_{DAYS[1]}"], np.tile(CLOUDS, 2)[:, :40])
    with pytest.raises(RsfeatureError, match=rf"no mask for \S*east_{DAYS[1]}.tif\."):
        find_all_scenes(tmp_path / "scenes", mask=tmp_path / "masks")


def test_mask_glob_among_band_files(tmp_path, find_members):
    write_files(tmp_path, [f"ndvi_{day}" for day in DAYS], PIXELS[0])
    write_files(tmp_path, [f"flags_{day}" for day in DAYS], CLOUDS)
    members = find_members(tmp_path, mask=tmp_path / "flags_*")
    assert [(len(item.source_bands), *list_mask_stems(item)) for item in members] == [
        (1, f"flags_{day}") for day in DAYS
    ]
    with pytest.raises(RsfeatureError, match="Pass stack=True"):
        find_all_scenes(tmp_path, mask=tmp_path / "flags_*")
    with pytest.raises(RsfeatureError, match="includes the scene"):
        find_all_scenes(tmp_path, mask=tmp_path, stack=True)


@pytest.mark.parametrize(
    ("scenes", "masks", "unpaired"),
    [
        (DAYS, DAYS[:2], [DAYS[2]]),
        (DAYS[:2], DAYS, [DAYS[2]]),
        (DAYS[:1], DAYS[1:2], DAYS[:2]),
        (DAYS[:2], [DAYS[0], "dem"], [DAYS[1], "dem"]),
        (["20200201T100409", "20200201T101125"], ["20200201T100409"], ["20200201T101125"]),
        (
            ["20200201T100409", "20200201T101125"],
            ["20200201T100409", "20200201T235959"],
            ["T101125", "T235959"],
        ),
        (["img_1", "img_2"], ["cloud_1", "cloud_3"], ["img_2", "cloud_3"]),
        (["autumn", "spring"], ["spring_clouds"], ["autumn"]),
    ],
)
def test_unpaired_scenes_and_masks_are_named(tmp_path, scenes, masks, unpaired):
    write_files(tmp_path / "scenes", scenes)
    write_files(tmp_path / "masks", masks, CLOUDS)
    with pytest.raises(RsfeatureError, match=".*".join(f"{stem}.tif" for stem in unpaired)) as error:
        find_all_scenes(tmp_path / "scenes", mask=tmp_path / "masks", stack=True)
    assert str(error.value).count(".tif") == len(unpaired)


def test_mask_file_must_overlap_scene(cli, tmp_path, model_file):
    (scene,) = write_files(tmp_path, ["a"])
    for profile in {"transform": EAST}, {"crs": "EPSG:32618"}:
        (mask,) = write_files(tmp_path, ["far"], CLOUDS, **profile)
        error = cli.run_refused("classify", model_file, scene, "--mask", mask, "-o", tmp_path / "map.tif")
        assert "far.tif does not overlap a." in error
    (mask,) = write_files(tmp_path, ["half"], CLOUDS[:16])
    assert "covers only 50%" in find_single_scene(scene, mask=mask).notes[0]


def test_unreadable_mask_fails_its_scene(tmp_path):
    write_files(tmp_path / "scenes", DAYS)
    write_files(tmp_path / "masks", DAYS, CLOUDS)[1].write_bytes(b"II*\0")
    scenes = find_all_scenes(tmp_path / "scenes", mask=tmp_path / "masks")
    assert [isinstance(scene, UnreadableScene) for scene in scenes] == [False, True, False]


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS[0]], ids=["multiband", "single band"])
@pytest.mark.parametrize(("name", "stack"), [("farm", False), ("", True)])
def test_manifest_dates_replace_those_of_names(tmp_path, find_members, pixels, name, stack):
    write_files(tmp_path, ["a_19990101", "b", "c"], pixels)
    write_files(tmp_path / "masks", DAYS, CLOUDS)
    rows = [f"a_19990101.tif;{name};01/06/2020", f"b.tif;{name};1 Feb 2020", f"c.tif;{name};25/03/2021"]
    (tmp_path / "list.csv").write_text("\n".join(["Path;Scene;Date", *rows]))
    members = find_members(
        scenes=tmp_path / "list.csv", stack=stack, datetime="2020", mask=tmp_path / "masks"
    )
    assert [(str(member.date), *list_mask_stems(member)) for member in members] == [(d, d) for d in DAYS[:2]]


def test_manifest_rejects_several_masks_for_one_acquisition(tmp_path):
    write_files(tmp_path, ["B2", "B3", "m1", "m2"], PIXELS[0])
    (tmp_path / "list.csv").write_text("path,scene,mask\nB2.tif,farm,m1.tif\nB3.tif,farm,m2.tif\n")
    with pytest.raises(RsfeatureError, match=r"several masks: .*m1.tif, .*m2.tif"):
        find_all_scenes(scenes=tmp_path / "list.csv")


def test_footprint_comparisons_and_header_reads_are_linear(tmp_path, monkeypatch):
    counts = []
    for owner, name in (Grid, "has_same_footprint"), (acquisitions, "read_raster_metadata"):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, function=function: counts.append(1) or function(*args))
    totals = []
    for tile_count in 4, 16:
        directory = tmp_path / str(tile_count)
        for tile in range(tile_count):
            stems, transform = [f"t{tile}_{day}" for day in DAYS], make_transform(30, x=960 * tile)
            write_files(directory, stems, transform=transform)
            write_files(directory / "masks", stems, CLOUDS, transform=transform)
        counts.clear()
        assert len(find_all_scenes(directory, mask=directory / "masks", stack=True)) == tile_count
        totals.append(len(counts))
    assert totals[1] <= 4 * totals[0]


def test_real_series_match_their_published_pairs(data, find_members):
    with (data / "slovenia_s2/dates.csv").open() as file:
        expected = [(row["datetime"][:10], Path(row["mask"]).stem) for row in csv.DictReader(file)]
    members = find_members(data / "slovenia_s2/scenes", mask=data / "slovenia_s2/masks")
    assert [(str(member.date), *list_mask_stems(member)) for member in members] == expected
    directory = data / "sinop_modis_clouds"
    members = find_members(directory, mask=directory / "masks", datetime="2013-12/2014-01")
    assert [list_mask_stems(member) for member in members] == [
        [f"MOD13Q1_{day}_reliability"] for day in ("2013-12-03", "2013-12-19", "2014-01-01", "2014-01-17")
    ]
