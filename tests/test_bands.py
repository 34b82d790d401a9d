from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsfeature import RsfeatureError
from rsfeature.bands import Band, format_band, format_bands, match_bands, select_bands, select_shared_bands
from rsfeature.io.sources.sensors import identify_bands

SENTINEL = identify_bands(["B02", "B03", "B04", "B05", "B08", "B8A", "B11", "B12"])
HYPERSPECTRAL = [Band(wavelength=1000 + 6.0 * index) for index in range(8)]


def make_bands(names, hint=""):
    return identify_bands([None if name == "-" else name for name in names.split(",")], hint=hint)


def match_scene_bands(training_bands, scene_bands, used=None):
    used = range(len(training_bands)) if used is None else used
    return match_bands(training_bands, used, scene_bands, "scene")


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("1-3, 7", (0, 1, 2, 6)),
        ("b4,B8a,", (2, 5)),
        ("B04-B08", (2, 3, 4)),
        ("800-1700nm", (4, 5, 6)),
        ("0.8um - 1.7 µm", (4, 5, 6)),
        ("670nm", (2,)),
        ((7, 0), (0, 7)),
        (["B02", "B12"], (0, 7)),
    ],
)
def test_select_bands_by_number_name_and_wavelength(selection, expected):
    assert select_bands(SENTINEL, selection, None, ()) == expected
    assert set(select_bands(SENTINEL, None, selection, range(8))) == set(range(8)) - set(expected)


@pytest.mark.parametrize(
    "selection", ["0", "9", "3-1", "1-99999999999", "B07", "3000nm", "100-200nm", "-", (-1,), (8,)]
)
def test_select_bands_rejects_term_without_match(selection):
    with pytest.raises(RsfeatureError, match="No band matches"):
        select_bands(SENTINEL, selection, None, ())


def test_select_bands_rejects_empty_selection():
    with pytest.raises(RsfeatureError, match="No band is selected"):
        select_bands(SENTINEL, "1", "B02", ())


@given(
    st.sampled_from(
        [SENTINEL, HYPERSPECTRAL, make_bands("a,b,c,d,e,f,g,h"), [Band(f"Band {n + 1}") for n in range(8)]]
    ),
    st.permutations(range(8)),
)
def test_match_bands_inverts_any_permutation(training_bands, order):
    matches = match_scene_bands(training_bands, [training_bands[index] for index in order])
    assert [order[index] for index in matches] == list(range(8))


@given(st.sampled_from([SENTINEL, HYPERSPECTRAL, make_bands("a,b,c,d,e,f,g,h")]), st.integers(0, 7))
def test_match_bands_never_substitutes_adjacent_band(training_bands, missing_index):
    remaining = [index for index in range(8) if index != missing_index]
    scene_bands = [training_bands[index] for index in remaining]
    assert match_scene_bands(training_bands, scene_bands, remaining) == list(range(7))
    with pytest.raises(RsfeatureError, match=f"lacks band {missing_index + 1}"):
        match_scene_bands(training_bands, scene_bands)


@pytest.mark.parametrize(
    ("training_bands", "scene_bands", "expected"),
    [
        (
            make_bands("B1,B2,B3,B4,B5,B7", "LE07"),
            make_bands("B1,B2,B3,B4,B5,B6,B7", "LC08"),
            [1, 2, 3, 4, 5, 6],
        ),
        (make_bands("B4,B5", "landsat8"), SENTINEL, [2, 5]),
        (make_bands("nir,red"), SENTINEL, [4, 2]),
        (make_bands("red,nir"), make_bands("-,-"), [0, 1]),
        (make_bands("Band 1,Band 2"), make_bands("vv,vh"), [0, 1]),
        (
            make_bands("ndvi_2019-05-01,ndvi_2019-06-01"),
            make_bands("ndvi_2020-05-03,ndvi_2020-06-02"),
            [0, 1],
        ),
        (make_bands("farm_1,farm_2"), make_bands("T34UCF_1,T34UCF_2"), [0, 1]),
        (make_bands("vv,vh"), make_bands("sigma,sigma"), [0, 1]),
        (make_bands("B04,B08,B04,B08"), make_bands("B4,B8,B4,B8"), [0, 1, 2, 3]),
        ([Band(), Band()], [Band(), Band(auxiliary=True), Band()], [0, 2]),
        (
            HYPERSPECTRAL,
            [replace(band, wavelength=band.wavelength + 1.5) for band in HYPERSPECTRAL],
            list(range(8)),
        ),
    ],
)
def test_match_bands_uses_metadata_then_position(training_bands, scene_bands, expected):
    assert match_scene_bands(training_bands, scene_bands) == expected


@pytest.mark.parametrize(
    ("training_bands", "scene_bands", "message"),
    [
        (make_bands("B02,B04,B08"), make_bands("B02,B04,B8A"), r"lacks band 3 \(B08\)"),
        (make_bands("B1,B2,B3", "LC08"), make_bands("B1,B2,B3", "LE07"), r"lacks band 1 \(B1\)"),
        (make_bands("vv,vh"), make_bands("hh,hv"), "lacks"),
        (make_bands("-,-"), make_bands("-,-,-"), "has 3 bands"),
        (make_bands("Band 1,Band 2"), make_bands("Band 1,Band 2,Band 3"), "has 3 bands"),
        ([Band("a", date=1), Band("a", date=2)], [Band("a", date=n) for n in (1, 2, 3)], "3 date"),
    ],
)
def test_match_bands_rejects_incompatible_bands(training_bands, scene_bands, message):
    with pytest.raises(RsfeatureError, match=message):
        match_scene_bands(training_bands, scene_bands)


TM_NAMES, OLI_NAMES = "SR_B1,SR_B2,SR_B3,SR_B4,SR_B5,SR_B7", "SR_B1,SR_B2,SR_B3,SR_B4,SR_B5,SR_B6,SR_B7"
L30_NAMES, S30_NAMES = "B02,B03,B04,B05,B06,B07", "B02,B03,B04,B05,B06,B07,B08,B8A,B11,B12"


@pytest.mark.parametrize(
    ("training_names", "training_hint", "scene_names", "scene_hint", "expected"),
    [
        (TM_NAMES, "LT05", OLI_NAMES, "", [1, 2, 3, 4, 5, 6]),
        (f"{TM_NAMES},ST_B6", "", OLI_NAMES, "LC09", [1, 2, 3, 4, 5, 6]),
        (OLI_NAMES, "LC08", OLI_NAMES, "LC09", [0, 1, 2, 3, 4, 5, 6]),
        (L30_NAMES, "HLSL30.020_B05_doy2021152", S30_NAMES, "HLSS30.020_B05_doy2021153", [0, 1, 2, 7, 8, 9]),
        (L30_NAMES, "HLS.L30.T17SNV", S30_NAMES, "", [0, 1, 2, 7, 8, 9]),
        ("B04,B08,B8A", "S2A_MSIL2A", "nir08,nir,red", "S2C_33UWP", [2, 1, 0]),
        ("B2,B4,B8", "", S30_NAMES, "S2B", [0, 2, 6]),
        (f"B01,{L30_NAMES},B09,B10,B11", "", f"B01,{L30_NAMES},B09,B10,B11", "HLS.L30", list(range(10))),
        ("red_reflectance,NDVI", "", "250m_16_days_NDVI,250m_16_days_red_reflectance", "", [1, 0]),
        ("B2,B3,B4", "", "B4,B3,B2", "", [2, 1, 0]),
        ("B2,B3,B40", "", "B1,B2,B3,B40", "", [1, 2, 3]),
        ("nbart_nir_1,nbart_swir_2", "", S30_NAMES, "", [6, 8]),
        ("NDVI,NIR,MIR", "", "250m_16_days_MIR_reflectance,250m_16_days_NDVI,nir", "", [1, 2, 0]),
    ],
)  # fmt: skip
def test_match_bands_across_products(training_names, training_hint, scene_names, scene_hint, expected):
    training_bands = make_bands(training_names, training_hint)
    used = [index for index, band in enumerate(training_bands) if not band.auxiliary]
    assert match_scene_bands(training_bands, make_bands(scene_names, scene_hint), used) == expected


@pytest.mark.parametrize(
    ("training_bands", "scene_bands", "used"),
    [
        (make_bands(TM_NAMES), make_bands(OLI_NAMES), None),
        (make_bands(OLI_NAMES), make_bands(TM_NAMES), [1, 2, 3, 4]),
        (make_bands("B1,B2,B3,B4,B5,B7", "LT05"), make_bands("B1,B2,B3,B4,B5,B6,B7"), None),
        (make_bands("B1,B2,B3,B4"), make_bands("B1,B2,B3,B4,B5,B6,B7"), None),
        (make_bands(L30_NAMES), make_bands(S30_NAMES), None),
        (make_bands(S30_NAMES), make_bands(f"B01,{L30_NAMES},B09,B10,B11"), [2, 3, 4]),
        (make_bands("B4,B8", "LC08"), make_bands("B4,B8", "S2A"), None),
    ],
)
def test_match_bands_rejects_numbers_that_sensors_share(training_bands, scene_bands, used):
    with pytest.raises(RsfeatureError, match="may be at other wavelengths"):
        match_scene_bands(training_bands, scene_bands, used)


def test_sentinel_2_satellites_match_despite_declared_wavelengths():
    names = ["B06", "B07", "B08", "B8A", "B12"]
    sentinel_2a = identify_bands(names, [740.5, 782.8, 832.8, 864.7, 2202.4])
    for scene_names in names, [None] * 5:
        sentinel_2b = identify_bands(scene_names[::-1], [2185.7, 864, 833, 779.7, 739.1])
        assert match_scene_bands(sentinel_2a, sentinel_2b) == [4, 3, 2, 1, 0]


def test_select_shared_bands_drops_only_bands_that_another_sensor_lacks():
    oli, tm = make_bands(OLI_NAMES, "LC08"), make_bands(TM_NAMES, "LE07")
    assert select_shared_bands(oli, range(7), [oli[:3], tm[:2]]) == [1, 2, 3, 4, 5, 6]
    assert match_scene_bands(oli, tm, range(1, 7)) == [0, 1, 2, 3, 4, 5]


def test_format_band_omits_redundant_number():
    bands = [Band("Band 1"), Band("band 2 (424 nm)"), Band("band 30", date=2)]
    expected = ["band 1", "band 2 (424 nm)", "band 3 (band 30, date 2)"]
    assert [format_band(bands, index) for index in range(3)] == expected


def test_format_bands_uses_ranges_above_max_count():
    assert format_bands(SENTINEL, [0, 1, 2, 4, 6, 7], max_count=3) == "bands 1-3, 5, 7-8"
