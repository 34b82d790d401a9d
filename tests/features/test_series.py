import datetime

import numpy as np
import pandas as pd
import pytest
from affine import Affine

import rsfeature
from rsfeature import RsfeatureError
from rsfeature.limits import MAX_ACQUISITIONS
from tests.helpers import TRANSFORM, read_raster, write_raster
from tests.time_series import BAND_NAMES, CLOUD, list_dates, make_cube, make_labels, make_season, write_season

LABELS, DATES = make_labels(), list_dates()
FIT = {"k": 2, "subclasses": 1}


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    return write_season(tmp_path_factory.mktemp("season"), DATES)


@pytest.fixture(scope="module")
def model(season):
    return rsfeature.train(season, LABELS, stack=True, **FIT)


def compute_accuracy(classes):
    return (np.asarray(classes) == LABELS).mean()


def test_cloudy_season_gives_whole_map_from_command(cli, season, tmp_path):
    labels = write_raster(tmp_path / "labels.tif", LABELS)
    result = cli.run_json("run", season, "--stack", "-l", labels, "--context", "-o", tmp_path / "out")
    assert result["scenes"][0]["nodata"] == 0
    assert compute_accuracy(read_raster(tmp_path / "out/tile_classes.tif")) > 0.99
    report = (tmp_path / "out/report.html").read_text()
    assert all(
        f'id="{name}"' in report for name in ("profiles", "clear_shares", "clear_counts", "weights_by_date")
    )
    assert rsfeature.load_model(tmp_path / "out/model.json").calendar.dates == tuple(DATES)


@pytest.mark.parametrize(
    "dates",
    [
        list_dates("2023-01-02", 70, 5),
        list_dates("2018-01-20", 12, 29),
        sorted(DATES + DATES[::3]),
        list_dates("2019-10-01", 36, 15),
    ],
    ids=["more, in a later year", "fewer, in an earlier year", "two on one day", "a longer period"],
)
def test_model_maps_other_dates(model, dates):
    assert compute_accuracy(model.classify(make_cube(dates, seed=1, cloud_share=0.2), stack=True)) > 0.97


def test_season_may_cross_new_year():
    model = rsfeature.train(make_cube(list_dates("2019-09-10")), LABELS, stack=True, **FIT)
    assert (
        compute_accuracy(model.classify(make_cube(list_dates("2022-09-01", 36, 10), seed=1), stack=True))
        > 0.97
    )


@pytest.mark.parametrize("interval", ["auto", "none"])
def test_other_season_is_refused_naming_both_periods(cli, tmp_path, interval):
    spring = write_season(tmp_path / "spring", list_dates("2020-01-10", 6, 35), cloud_share=0)
    autumn = write_season(tmp_path / "autumn", list_dates("2020-08-05", 6, 27), cloud_share=0)
    rsfeature.train(spring, LABELS, stack=True, interval=interval, **FIT).save(tmp_path / "model.json")
    message = cli.run_refused("classify", tmp_path / "model.json", autumn, "--stack", "-o", tmp_path / "out")
    assert "2020-08-05 to 2020-12-18" in message
    assert "2020-01-10 to 2020-07-03" in message


def test_several_other_years_need_datetime(model):
    cube = make_cube(list_dates("2022-01-05", 48))
    with pytest.raises(RsfeatureError, match=r"several years.*datetime"):
        model.classify(cube, stack=True)
    assert compute_accuracy(model.classify(cube, stack=True, datetime="2023")) > 0.97
    with pytest.raises(RsfeatureError, match="no date within datetime='2015'"):
        model.classify(cube, stack=True, datetime="2015")


def test_tiles_with_different_dates_train_one_model(tmp_path):
    for index, dates in enumerate([DATES, list_dates("2021-01-12", 30, 12)]):
        transform = TRANSFORM @ Affine.translation(36 * index, 0)
        write_season(tmp_path / "scenes", dates, transform, f"tile{index}", seed=index)
        write_raster(tmp_path / f"labels/{index}.tif", LABELS, transform=transform)
    model, results = rsfeature.run(
        tmp_path / "scenes", tmp_path / "labels", tmp_path / "out", stack=True, **FIT
    )
    assert sum(map_class.pixels for map_class in model.classes) == 2 * LABELS.size
    assert [compute_accuracy(read_raster(result.outputs["classes"])) > 0.99 for result in results] == [
        True
    ] * 2


def test_few_clear_dates_stay_the_bands():
    cube = make_cube(
        [datetime.date(2020, 4, 1), datetime.date(2020, 6, 20), datetime.date(2020, 10, 2)], cloud_share=0
    )
    model, pixels = (
        rsfeature.train(cube, LABELS, stack=True, exclude_bands="2", **FIT),
        cube.values.reshape(12, 36, 36),
    )
    assert model.used == (0, *range(2, 12))
    expected = np.tensordot(model.matrix, pixels, 1) + model.offset[:, None, None]
    for reduced in (
        model.reduce(cube, stack=True),
        model.reduce(pixels),
        model.reduce(list(cube.values), stack=True),
    ):
        np.testing.assert_allclose(reduced, expected, atol=1e-3)


def test_interval_sets_step_or_keeps_gaps():
    cube = make_cube(DATES, cloud_share=0.02)
    steps = rsfeature.train(cube, LABELS, stack=True, interval=30, **FIT).calendar.dates
    assert set(np.diff(steps)) == {datetime.timedelta(30)}
    classes = rsfeature.train(cube, LABELS, stack=True, interval="none", **FIT).classify(cube, stack=True)
    np.testing.assert_array_equal(classes == 0, (cube == CLOUD).any(("time", "band")))


def test_optical_and_radar_series_have_their_own_dates_in_either_order():
    optical = make_cube(DATES)
    radar = (
        make_cube(list_dates("2020-01-01", 30, 12), cloud_share=0)
        .isel(band=[2, 3])
        .assign_coords(band=["VV", "VH"])
        / -100
    )
    models = [
        rsfeature.train(arrays, LABELS, stack=True, **FIT) for arrays in ([optical, radar], [radar, optical])
    ]
    np.testing.assert_array_equal(models[0].matrix, models[1].matrix)
    assert set(models[0].calendar.series) == {0, 1}
    assert compute_accuracy(models[0].classify([radar[::2], optical], stack=True)) > 0.99
    with pytest.raises(RsfeatureError, match=r"no acquisition with.*VV"):
        models[0].classify(optical, stack=True)


def test_map_is_the_same_for_any_input_form_block_size_and_order(model, season, tmp_path):
    cube, files, options = (
        make_cube(DATES),
        sorted(season.glob("*.tif")),
        {"context": True, "confidence": True},
    )
    expected = model.classify(cube, stack=True, **options)
    dataset = cube.to_dataset("band").map(lambda band: band.assign_attrs(nodata=CLOUD))
    for scene in (
        cube[::-1].chunk(time=1, x=13),
        cube.transpose("band", "x", "time", "y"),
        dataset,
        list(cube),
        files[::-1],
    ):
        for actual, values in zip(
            model.classify(scene, stack=True, block_size=16, **options), expected, strict=True
        ):
            np.testing.assert_array_equal(actual.transpose("y", "x"), values)
    np.testing.assert_array_equal(
        model.classify(rsfeature.open_scene(season, stack=True), **options)[1], expected[1]
    )
    (result,) = rsfeature.classify(model, season, tmp_path, stack=True, block_size=16, **options)
    np.testing.assert_array_equal(read_raster(result.outputs["confidence"]), expected[1])
    assert rsfeature.classify(model, files[::-1], tmp_path, stack=True, **options)[0].status == "kept"


def test_masks_apply_for_each_date(model, tmp_path):
    for date, pixels, is_cloud in zip(DATES, *make_season(DATES), strict=True):
        write_raster(tmp_path / f"scenes/tile_{date}.tif", pixels, names=BAND_NAMES)
        write_raster(tmp_path / f"masks/tile_{date}_cloud.tif", is_cloud.astype(np.uint8))
    expected, options = (
        model.reduce(make_cube(DATES), stack=True),
        {"stack": True, "mask": tmp_path / "masks"},
    )
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(model.reduce(tmp_path / "scenes", **options), expected)
    (result,) = rsfeature.reduce(model, tmp_path / "scenes", tmp_path / "out", **options)
    np.testing.assert_array_equal(read_raster(result.outputs["reduced"]), expected)


def test_block_that_mask_excludes_is_not_read(model, tmp_path):
    for index, (date, pixels) in enumerate(zip(DATES, make_season(DATES, 0)[0], strict=True)):
        path = write_raster(
            tmp_path / f"scenes/tile_{date}.tif", pixels, names=BAND_NAMES, compress="deflate"
        )
        write_raster(tmp_path / f"masks/tile_{date}.tif", np.full((36, 36), index == 5, np.uint8))
        if index == 5:
            content = path.read_bytes()
            path.write_bytes(content[:2000] + bytes(1000) + content[3000:])
    (result,) = rsfeature.classify(
        model, tmp_path / "scenes", tmp_path / "out", stack=True, mask=tmp_path / "masks"
    )
    assert compute_accuracy(read_raster(result.outputs["classes"])) > 0.99


def test_unmasked_clouds_do_not_change_classes(model):
    cube = make_cube(DATES, cloud_share=0.1, seed=2).drop_attrs()
    assert compute_accuracy(model.classify(cube, stack=True)) > 0.99


def test_confidence_falls_with_more_gaps(model):
    confidences = [
        model.classify(make_cube(DATES, cloud_share=share), stack=True, confidence=True, force=True)[1].mean()
        for share in (0.1, 0.5, 0.8)
    ]
    assert confidences == sorted(confidences, reverse=True)
    assert confidences[-1] < 0.8


def test_tables_in_both_forms_give_the_model_of_the_rasters(model, season, tmp_path):
    values = make_cube(DATES).where(lambda cube: cube != CLOUD).values.reshape(len(DATES), 4, -1)
    wide = pd.DataFrame(
        values.reshape(96, -1).T, columns=[f"{name}_{date}" for date in DATES for name in BAND_NAMES]
    )
    wide.assign(label=LABELS.ravel()).to_csv(tmp_path / "wide.csv", index=False)
    rows = pd.DataFrame(values.transpose(2, 0, 1).reshape(-1, 4), columns=BAND_NAMES)
    rows["sample"], rows["label"] = np.repeat([range(LABELS.size), LABELS.ravel()], len(DATES), axis=1)
    rows["date"] = [
        date.replace(year=2020 + 4 * (sample % 3)) for sample in range(LABELS.size) for date in DATES
    ]
    rows.dropna().to_csv(tmp_path / "long.csv", index=False)
    rsfeature.sample(season, LABELS, tmp_path / "sampled.csv", stack=True)
    for name in "wide", "long", "sampled":
        table_model = rsfeature.train(labels=tmp_path / f"{name}.csv", **FIT)
        np.testing.assert_allclose(table_model.statistics.means, model.statistics.means, rtol=1e-5)
        assert compute_accuracy(table_model.classify(season, stack=True)) > 0.99
        assert rsfeature.assess(model, tmp_path / f"{name}.csv").overall_accuracy > 0.99


def test_table_with_one_date_for_each_sample_is_not_a_series(tmp_path):
    values = np.random.default_rng(0).normal(np.arange(60) % 2 * 5, size=(2, 60))
    columns = {
        "id": np.arange(60) // 6,
        "date": ["2020-05-01", "2020-06-01"] * 30,
        "label": np.arange(60) % 2 + 1,
    }
    pd.DataFrame(columns | {"red": values[0], "nir": values[1]}).to_csv(tmp_path / "table.csv", index=False)
    assert rsfeature.train(labels=tmp_path / "table.csv", **FIT).calendar is None


def test_rank_names_the_date_of_each_band(season):
    ranking = rsfeature.rank(season, LABELS, stack=True, count=2).to_dict()
    assert set(ranking["name"]) <= {"red", "nir"}
    assert all(
        datetime.date(2020, 3, 1) < date < datetime.date(2020, 10, 30) for date in ranking["calendar_date"]
    )


def test_date_that_lacks_a_band_is_named(model, tmp_path):
    write_season(tmp_path, DATES)
    write_raster(tmp_path / f"tile_{DATES[3]}.tif", make_season(DATES)[0][3, :3], names=BAND_NAMES[:3])
    for call in (
        lambda: model.classify(tmp_path, stack=True),
        lambda: rsfeature.train(tmp_path, LABELS, stack=True),
    ):
        with pytest.raises(RsfeatureError, match=rf"{DATES[3]}.*lacks band 4 \(nir\)"):
            call()


def test_scene_without_dates_is_refused(model, season):
    with pytest.raises(RsfeatureError, match=r"needs a time series.*stack=True"):
        model.classify(next(season.glob("*.tif")))
    with pytest.raises(RsfeatureError, match="interval=10 needs a time series"):
        rsfeature.train(list(make_season(DATES)[0]), LABELS, stack=True, interval=10)


def test_acquisitions_are_limited_in_number_but_not_in_bands(model):
    assert (
        compute_accuracy(
            model.classify(make_cube(list_dates("2020-01-01", 600, 1), cloud_share=0.5), stack=True)
        )
        > 0.99
    )
    with pytest.raises(RsfeatureError, match=f"limit is {MAX_ACQUISITIONS}"):
        model.classify(make_cube(list_dates(count=MAX_ACQUISITIONS + 1, step=1), size=12), stack=True)


def test_rondonia_table_model_maps_its_scenes(cli, data, tmp_path):
    root = data / "rondonia_s2"
    cli("train", "-l", root / "samples.csv", "-k", "8", "--subclasses", "1", "-o", tmp_path / "model.json")
    result = cli.run_json(
        "classify", tmp_path / "model.json", root / "scenes", "--stack", "-o", tmp_path / "map.tif"
    )
    assert result["scenes"][0]["nodata"] < 0.01 * 256**2
    assert rsfeature.assess(tmp_path / "map.tif", root / "points.csv").overall_accuracy > 0.7
