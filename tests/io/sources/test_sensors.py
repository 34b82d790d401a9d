import pytest

from rsfeature.io.sources.sensors import find_date, identify_bands


@pytest.mark.parametrize(
    ("name", "expected_date"),
    [
        ("LC08_L2SP_016035_20200609_20200824_02_T1", "2020-06-09"),
        ("LE70220491999322EDC01_stack", "1999-11-18"),
        ("LC08_L2SP_200105_20200609", "2020-06-09"),
        ("T34UCF_20230823T095559_B02_10m", "2023-08-23"),
        ("MOD09A1.A2021033.h12v10", "2021-02-02"),
        ("ndvi_2013_09_14", "2013-09-14"),
        ("tile_20201399", "None"),
        ("tile_2000_10", "None"),
    ],
)
def test_find_date_parses_file_name(name, expected_date):
    assert str(find_date(name)) == expected_date


@pytest.mark.parametrize(
    ("names", "hint", "expected_wavelengths"),
    [
        (["B4"], "LT05_L2SP", [835]),
        (["SR_B4", "SR_B6"], "", [655, 1609]),
        (["band 4 reflectance"], "LC80220492014100LGN00", [655]),
        (["Band 4"], "LC08", [None]),
        (["B4"], "field_trials2", [None]),
        (["B02", "B20"], "", [None, None]),
        (["0.56 µm", "band 2 (1614 Nanometers)", "Red"], "", [560, 1614, 660]),
    ],
)
def test_identify_bands_infers_wavelengths(names, hint, expected_wavelengths):
    assert [band.wavelength for band in identify_bands(names, hint=hint)] == expected_wavelengths
