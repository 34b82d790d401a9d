import shutil
from pathlib import PurePosixPath

import numpy as np
import pytest
import rioxarray
import xarray as xr

import rsfeature
from rsfeature import RsfeatureError
from rsfeature.io.discovery.inputs import open_single_scene
from rsfeature.options import SceneOptions
from tests.helpers import make_three_class_scene, write_raster
from tests.scenes import (
    CLEAR,
    CLOUD,
    LANDSAT_7,
    LANDSAT_8,
    find_single_scene,
    list_band_names,
    make_transform,
    read_block,
    read_measurements,
    write_landsat_product,
)

PIXELS, LABELS = make_three_class_scene(band_count=8)
IS_CLOUD = np.indices((32, 32))[0] < 8
PLANET = "20230601_101010_12_24a1_3B"


def make_layers(bands, others, quality, dtype="u2"):
    """Return planes by name. `quality` is a name with its clear and its cloudy value."""
    planes = {name: PIXELS[index % 8].astype(dtype) for index, name in enumerate(f"{others} {bands}".split())}
    return planes | {quality[0]: np.where(IS_CLOUD, quality[2], quality[1]).astype("u2")}


def test_landsat_7_gap_masks_are_neither_bands_nor_scenes(data, tmp_path):
    (listing,) = (data / "product_metadata").glob("*.tar.listing.txt")
    for name in (PurePosixPath(word).name for word in listing.read_text().split() if word.endswith(".TIF")):
        plane = np.where(IS_CLOUD, CLOUD, CLEAR).astype("u2") if "QA_PIXEL" in name else PIXELS[0] // 20
        write_raster(tmp_path / name, np.ones_like(plane) if "_GM_" in name else plane)
    scene = find_single_scene(tmp_path)
    assert list_band_names(scene) == ["B1", "B2", "B3", "B4", "B5", "B7"]
    assert not any("_GM_" in path for path in scene.files)
    np.testing.assert_array_equal(read_block(scene).masked, IS_CLOUD)


@pytest.mark.parametrize(
    ("template", "bands", "others", "quality", "dtype", "scaling"),
    [
        ("LC08_CU_016008_20200609_20210504_02_{}", "SR_B4 SR_B5", "TOA_B4 TOA_B9 BT_B10 QA_LINEAGE SZA",
         ("QA_PIXEL", CLEAR, CLOUD), "u2", (2.75e-5, -0.2)),
        ("LE07_CU_016008_20130320_20170729_C01_V01_{}", "SRB3 SRB4", "TAB3 BTB6 LINEAGEQA RADSATQA",
         ("PIXELQA", 66, 224), "i2", (1e-4, 0)),
        ("LC08_L1TP_090084_20160121_20170405_01_T1_{}", "B4 B5", "B8 B10",
         ("BQA", 2720, 2800), "u2", (1, 0)),
        ("HLSL30.020_{}_doy2021152_aid0001_17N", "B04 B05", "B09 B11 SZA",
         ("Fmask", 64, 66), "i2", (1e-4, 0)),
        ("MOD09A1.061_sur_refl_{}_doy2020001_aid0001", "b01 b02", "qc_500m day_of_year szen",
         ("state_500m", 72, 1033), "i2", (1e-4, 0)),
        ("MOD13Q1.061__250m_16_days_{}_doy2020001_aid0001", "EVI NDVI", "VI_Quality view_zenith_angle",
         ("pixel_reliability", 1, 3), "i2", (1e-4, 0)),
        ("ga_ls8c_ard_3-1-0_088080_2020-05-25_final_{}", "band04 band05", "band08 solar-zenith",
         ("fmask", 1, 3), "i2", (1e-4, 0)),
    ],
)  # fmt: skip
def test_band_files_give_masked_reflectance(tmp_path, template, bands, others, quality, dtype, scaling):
    planes = make_layers(bands, others, quality, dtype)
    for name, plane in planes.items():
        write_raster(tmp_path / f"{template.format(name)}.tif", plane)
    scene = find_single_scene(tmp_path)
    expected = np.where(IS_CLOUD, np.nan, [planes[name] * scaling[0] + scaling[1] for name in bands.split()])
    np.testing.assert_allclose(read_measurements(scene, scene.selected_bands), expected)


@pytest.mark.parametrize(
    ("bands", "others", "quality"),
    [
        ("blue red nir08 swir16", "lwir11 qa_radsat qa_aerosol qa drad emis", ("qa_pixel", CLEAR, CLOUD)),
        ("blue red nir08 swir16", "lwir atmos_opacity cloud_qa", ("qa_pixel", CLEAR, CLOUD)),
        ("SR_B2 SR_B4 SR_B5", "ST_B10 ST_QA SR_QA_AEROSOL QA_RADSAT", ("QA_PIXEL", CLEAR, CLOUD)),
        ("B2 B4 B5", "B8 B9 B10 B11 SAA", ("QA_PIXEL", CLEAR, CLOUD)),
        ("blue red rededge1 nir", "aot wvp cloud snow visual", ("scl", 4, 9)),
        ("B2 B4 B8 B8A", "B10 QA10 MSK_CLASSI_SNOW_ICE", ("MSK_CLASSI_OPAQUE", 0, 1)),
        ("B02_10m B8A_20m", "AOT_10m WVP_20m TCI_10m", ("SCL_20m", 4, 9)),
        ("B02 B05 B07", "B09 B10 B11 SZA", ("Fmask", 64, 66)),
        ("nbart_red nbart_nir", "nbart_panchromatic oa_solar_zenith", ("oa_fmask", 4, 3)),
        ("nbart_red nbart_nir_1 nbart_swir_2", "oa_s2cloudless_prob", ("fmask", 4, 3)),
        ("sur_refl_b01 sur_refl_b02", "qc_500m sur_refl_day_of_year", ("state_500m", 72, 76)),
        ("sur_refl_b01 sur_refl_b02", "QA SolarZenith DayOfYear", ("StateQA", 11, 10)),
        ("NDVI EVI sur_refl_b07", "DetailedQA ViewZenith DayOfYear", ("SummaryQA", 1, 3)),
    ],
)
@pytest.mark.parametrize("container", ["Dataset", "GeoTIFF"])
def test_stack_uses_only_reflectance_by_default(tmp_path, bands, others, quality, container):
    planes = make_layers(bands, others, quality)
    if container == "Dataset":
        source = xr.Dataset({name: (("y", "x"), plane) for name, plane in planes.items()})
    else:
        source = write_raster(tmp_path / "export.tif", np.stack(list(planes.values())), names=list(planes))
    scene = open_single_scene(source, SceneOptions())
    assert list_band_names(scene) == bands.split()
    np.testing.assert_array_equal(read_block(scene).masked, IS_CLOUD)
    first_other = others.split()[0]
    assert list_band_names(open_single_scene(source, SceneOptions(bands=first_other))) == [first_other]


@pytest.mark.parametrize(
    ("others", "quality"),
    [("cloud snow aot", ("scl", 4, 9)), ("aot", ("cloud", 0, 1))],
    ids=["probability", "mask"],
)
def test_lazy_dataset_gives_the_map_of_the_loaded_one(others, quality):
    planes = make_layers("blue red rededge1 nir", others, quality)
    dataset = xr.Dataset({name: (("y", "x"), plane) for name, plane in planes.items()})
    model = rsfeature.train(dataset, LABELS)
    for source in dataset, dataset.chunk(16):
        np.testing.assert_array_equal(model.classify(source), np.where(IS_CLOUD, 0, LABELS))


def test_stack_of_unknown_product_keeps_bands_with_common_words(tmp_path):
    names = ["red", "nir", "snow", "angle", "range", "confidence", "dem", "VV"]
    assert list_band_names(find_single_scene(write_raster(tmp_path / "a.tif", PIXELS, names=names))) == names


def test_array_names_its_sensor_by_platform_or_file(tmp_path):
    path = write_raster(tmp_path / "LT05_stack.tif", PIXELS[:2], names=["B3", "B4"])
    dataset = xr.Dataset({"B3": (("y", "x"), PIXELS[0]), "B4": (("y", "x"), PIXELS[1])})
    with rioxarray.open_rasterio(path) as array:
        for source in array, dataset.assign_attrs(platform="landsat-5"):
            assert [band.wavelength for band in open_single_scene(source, SceneOptions()).bands] == [660, 835]


def test_landsat_7_and_8_train_together_on_their_shared_bands(tmp_path):
    for product in LANDSAT_7, LANDSAT_8:
        write_landsat_product(tmp_path / product, product)
    model = rsfeature.train(tmp_path, LABELS)
    assert [model.bands[index].name for index in model.used] == [f"SR_B{number}" for number in range(2, 8)]
    np.testing.assert_array_equal(model.classify(tmp_path / LANDSAT_7)[4:], LABELS[4:])


def test_sentinel_1_bands_keep_their_names_without_wavelength(tmp_path):
    for name, plane in zip(["VV", "VH", "inc_map"], PIXELS.astype("f4"), strict=False):
        write_raster(tmp_path / f"rtc/S1A_IW_20200101T052020_DVP_RTC30_G_gpuned_1A2B_{name}.tif", plane)
    stack = write_raster(tmp_path / "export.tif", PIXELS[:3], names=["VH", "VV", "angle"])
    for scene in find_single_scene(tmp_path / "rtc"), find_single_scene(stack):
        assert list_band_names(scene) == ["VH", "VV"]
        assert not any(band.wavelength for band in scene.bands)


@pytest.mark.parametrize("input_form", ["directory", "zip", "both files", "image", "option"])
@pytest.mark.parametrize(
    ("image", "mask", "scale"),
    [("composite", "composite_udm2", 1), (f"{PLANET}_AnalyticMS_SR_8b_clip", f"{PLANET}_udm2_clip", 1e-4)],
)
def test_planetscope_image_is_masked_by_udm2(tmp_path, image, mask, scale, input_form):
    udm2, order = np.zeros((8, 32, 32), "u1"), tmp_path / "order"
    udm2[0], udm2[5], udm2[6] = ~IS_CLOUD, IS_CLOUD, 90
    image, mask = write_raster(order / f"{image}.tif", PIXELS), write_raster(order / f"{mask}.tif", udm2)
    with pytest.raises(RsfeatureError, match="is only a mask"):
        find_single_scene(mask)
    archive = shutil.make_archive(tmp_path / "download", "zip", order)
    locations = {"directory": [order], "zip": [archive], "both files": [image, mask]}.get(input_form, [image])
    options = {"mask": mask.rename(tmp_path / mask.name)} if input_form == "option" else {}
    expected = np.where(IS_CLOUD, np.nan, PIXELS * scale)
    np.testing.assert_allclose(read_measurements(find_single_scene(*locations, **options)), expected)
    assert not find_single_scene(*locations, mask="none").masks


@pytest.mark.parametrize("is_zipped", [False, True])
def test_level_1c_is_masked_by_opaque_cloud_and_cirrus(tmp_path, is_zipped):
    safe = tmp_path / "S2A_MSIL1C_20230601T160000_N0500_R083_T17SNV_20230601T180000.SAFE"
    lossless = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
    for name, plane in zip(["B02", "B08"], PIXELS, strict=False):
        write_raster(safe / f"GRANULE/L1C/IMG_DATA/T17SNV_20230601T160000_{name}.jp2", plane, **lossless)
    classes = np.zeros((3, 16, 16), "u1")
    classes[0, :2] = classes[1, 2:4] = classes[2, 4:6] = 1
    write_raster(
        safe / "GRANULE/L1C/QI_DATA/MSK_CLASSI_B00.jp2", classes, transform=make_transform(60), **lossless
    )
    location = shutil.make_archive(tmp_path / "download", "zip", tmp_path, safe.name) if is_zipped else safe
    np.testing.assert_array_equal(read_block(find_single_scene(location)).masked, IS_CLOUD)


def test_real_modis_reliability_keeps_good_and_marginal_pixels(data):
    paths = sorted((data / "sinop_modis_clouds/masks").iterdir())
    assert len(paths) == 23
    for path in paths:
        scene = data / "sinop_modis_clouds/scenes" / path.name.replace("_reliability", "")
        expected = ~np.isin(rsfeature.open_scene(path, mask="none")[0], [0, 1])
        np.testing.assert_array_equal(read_block(find_single_scene(scene, mask=path)).masked, expected)
