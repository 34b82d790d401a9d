import json
import re
from pathlib import PurePosixPath
from xml.etree import ElementTree

import pytest

from rsfeature.products.file_names import list_mask_paths, parse_file_name
from rsfeature.products.lookup import find_layers, find_product, find_sensor
from rsfeature.products.schema import DEFAULT_ROLES
from rsfeature.products.sensors import MSI

LEVEL_1 = "LE07_L1TP_107068_20220310_20220405_02_T1"
PLANET = "20230601_101010_12_24a1_3B"


@pytest.mark.parametrize(
    ("template", "product", "bands", "ancillary"),
    [
        ("T17SNV_20230823T095559_{}_20m", "Sentinel-2", "B02 B8A SCL", "AOT WVP TCI"),
        ("20230823T095559_20230823T100000_T17SNV.{}", "Sentinel-2", "B2 B12 QA60", "MSK_CLDPRB QA10"),
        (LEVEL_1 + "_{}", "Collection 2 Level-1", "B1 B6_VCID_2 QA_PIXEL", "GM_B1 GM_B6_VCID_1 SZA"),
        ("LC08_L2SP_016035_20200609_20200824_02_T1_{}_clip", "Level-2", "SR_B4 ST_B10", "SR_CLOUD_QA ST_QA"),
        ("LC08_L1TP_090084_20160121_20170405_01_T1_{}", "Collection 1", "sr_band4 BQA", "solar_zenith_band4"),
        ("LC08_CU_016008_20200609_20210504_02_{}", "Collection 2 ARD", "SR_B4 TOA_B4 BT_B10", "QA_LINEAGE"),
        ("LE07_CU_016008_20130320_20170729_C01_V01_{}", "1 ARD", "SRB4 TAB4 PIXELQA", "LINEAGEQA SOZ4"),
        ("L09.002_{}_CU_doy2025216_aid0001", "Collection 2 ARD", "SR_B1 QA_PIXEL", "QA_RADSAT"),
        ("HLS.L30.T17SNV.2021152T155320.v2.0.{}", "Harmonized", "B05 Fmask", "VAA"),
        ("HLSS30.020_{}_doy2021152_aid0001_17N", "Harmonized", "B8A Fmask", "SZA"),
        ("ga_ls8c_oa_3-1-0_088080_2020-05-25_final_{}", "Australia Landsat", "fmask", "nbart-contiguity"),
        ("MOD09A1.A2021033.h12v10.061.2021043034523_{}", "reflectance", "sur_refl_b01", "sur_refl_qc_500m"),
        ("MYD09GA.061_{}_doy2020001000000_aid0001", "reflectance", "sur_refl_b07_1 state_1km_1", "QC_500m_1"),
        (
            "MOD13Q1.061__{}_20200101T000000_aid0001",
            "vegetation indices",
            "250m_16_days_NDVI 250m_16_days_MIR_reflectance 250m_16_days_pixel_reliability",
            "250m_16_days_VI_Quality 250m_16_days_composite_day_of_the_year",
        ),
        ("s1a-iw-grd-{}-20200101t052020-20200101t052045-030595-038156-001", "Sentinel-1", "vv vh", ""),
        ("S1A_IW_20200101T052020_DVP_RTC30_G_gpuned_1A2B_{}", "Sentinel-1", "VV VH", ""),
    ],
)
def test_files_of_one_acquisition_share_an_id(template, product, bands, ancillary):
    names = [parse_file_name(template.format(layer)) for layer in (*bands.split(), *ancillary.split())]
    assert all(product in name.product.name for name in names)
    assert len({name.product_id for name in names}) == 1
    assert [name.band for name in names] == bands.split() + [None] * len(ancillary.split())
    assert sum(name.is_ancillary for name in names) == len(ancillary.split())


@pytest.mark.parametrize(
    ("stem", "expected_band"),
    [
        ("site_B4_qa", "B4"),
        ("site_band_4", "B4"),
        ("site_nir", "nir"),
        ("red_river", None),
        ("NDVI_2013", None),
    ],
)
def test_band_of_unknown_product_is_its_last_word_or_number(stem, expected_band):
    name = parse_file_name(stem)
    assert (name.product, name.band) == (None, expected_band)


def test_appeears_dates_and_areas_have_different_ids():
    tails = (
        "doy2021152_aid0001_17N",
        "doy2021153_aid0001_17N",
        "doy2021152_aid0002_17N",
        "doy2021152_aid0001_18N",
    )
    assert len({parse_file_name(f"HLSL30.020_B05_{tail}").product_id for tail in tails}) == 4


@pytest.mark.parametrize("asset", ["AnalyticMS_SR_8b", "AnalyticMS_SR_8b_harmonized", "AnalyticMS"])
def test_planetscope_image_names_its_mask(asset):
    assert f"/order/{PLANET}_udm2_clip.tif" in list_mask_paths(f"/order/{PLANET}_{asset}_clip.tif")


def test_sentinel_2_wavelengths_match_product_metadata(data):
    paths = list((data / "product_metadata").glob("*/MTD_MSIL*.xml"))
    assert len(paths) == 3
    for path in paths:
        elements = ElementTree.parse(path).iter("Spectral_Information")
        for layer, element in zip(MSI.bands, elements, strict=True):
            assert layer.names.split()[0] == element.get("physicalBand")
            assert layer.wavelength == pytest.approx(float(element.findtext("Wavelength/CENTRAL")), rel=0.01)


def test_every_raster_in_real_mtl_files_is_known(data):
    text = "".join(path.read_text() for path in (data / "product_metadata").glob("*_MTL.*"))
    stems = set(re.findall(r"(\w+)\.TIF", text))
    assert len(stems) > 100
    assert [stem for stem in stems if not parse_file_name(stem).layer] == []


def iterate_stac_items(data):
    """Yield the hint of each STAC item and its raster assets, without Earth Search's JPEG 2000 copies."""
    for path in (data / "stac_items").glob("*.json"):
        item = json.loads(path.read_text())
        assets = {
            key: asset
            for key, asset in item["assets"].items()
            if PurePosixPath(asset["href"]).suffix.lower() in (".tif", ".jp2") and not key.endswith("-jp2")
        }
        yield path.stem, item["properties"], assets


@pytest.mark.parametrize("has_hint", [True, False])
def test_table_matches_assets_of_stac_items(data, has_hint):
    checked_count = 0
    for hint, _, assets in iterate_stac_items(data):
        layers = find_layers(list(assets), hint * has_hint)
        assert sum(layer.role == "quality" for layer in layers) in (1, 2)
        for (key, asset), layer in zip(assets.items(), layers, strict=True):
            bands = asset.get("eo:bands") or asset.get("bands") or [{}]
            centre = bands[0].get("center_wavelength") or bands[0].get("eo:center_wavelength")
            if centre and len(bands) == 1:
                assert layer.wavelength == pytest.approx(centre * 1000, rel=0.02), (hint, key)
                assert (layer.role in DEFAULT_ROLES) == (centre < 3)
                checked_count += 1
            elif layer.role in DEFAULT_ROLES:
                assert re.fullmatch(r"B\d[\dA]|nbart_\w+", key), (hint, key)
    assert checked_count > 90


def test_table_matches_file_names_and_scalings_of_stac_items(data):
    for hint, properties, assets in iterate_stac_items(data):
        product = find_product(hint)
        assert find_sensor(properties["platform"]) is find_sensor(hint) in product.sensors
        for asset, layer in zip(assets.values(), find_layers(list(assets), hint), strict=True):
            name = parse_file_name(PurePosixPath(asset["href"]).stem)
            assert bool(name.band) == (layer.role != "ancillary"), asset["href"]
            declared = asset.get("raster:bands", [{}])[0]
            if "scale" in declared and (scaling := product.scalings.get(layer.role)):
                baseline, offset = product.baseline_offset or ("", scaling.offset)
                offset = (
                    offset if properties.get("s2:processing_baseline", "") >= baseline else scaling.offset
                )
                assert (scaling.scale, offset, scaling.nodata) == tuple(
                    declared[key] for key in ("scale", "offset", "nodata")
                )
