"""The table of sensors: band numbers, the distributors' other names for them, wavelengths and roles."""

from rsfeature.products.schema import Layer, Sensor

# A panchromatic band has no wavelength here, because it must not match a narrow band at its centre.
# The common names of STAC and the Open Data Cube, for bands of an unknown sensor.
COMMON_BANDS = (
    Layer("coastal coastal_aerosol coastal_blue", 443), Layer("blue", 485), Layer("green", 560),
    Layer("red", 660), Layer("rededge1", 704), Layer("rededge2", 740), Layer("rededge3", 783),
    Layer("nir near_infrared", 835), Layer("nir08", 865), Layer("nir09", 945),
    Layer("swir1 swir16 shortwave_infrared_1", 1620), Layer("swir2 swir22 shortwave_infrared_2", 2210),
)  # fmt: skip
COMMON_AUXILIARY_BANDS = (
    Layer("cirrus", 1374, "cirrus"), Layer("pan panchromatic", None, "panchromatic"),
    Layer("lwir lwir_high lwir11 lwir12", None, "thermal"),
)  # fmt: skip

MSI = Sensor(
    "Sentinel-2 MSI",
    r"s2[a-d]?m?(?![a-z\d])|sentinel.?2|hls2?.?s30|t\d\d[a-z]{3}_\d{8}t|\d{8}t\d{6}_t\d\d[a-z]{3}",
    # HLS L30 pads its numbers too, and its B05 to B07 are at other wavelengths.
    r"\bB(0?8A|08)(\b|_)|\bB02\b.*\bB12\b|^(?!.*\bB0[567]\b).*\bB0[24]\b",
    (
        Layer("B1 coastal", 443), Layer("B2 blue", 492), Layer("B3 green", 560), Layer("B4 red", 665),
        Layer("B5 rededge1 rededge071", 704), Layer("B6 rededge2 rededge075", 740),
        Layer("B7 rededge3 rededge078", 783), Layer("B8 nir", 833), Layer("B8A nir08", 865),
        Layer("B9 nir09", 945), Layer("B10 cirrus", 1374, "cirrus"), Layer("B11 swir16", 1614),
        Layer("B12 swir22", 2202),
    ),
)  # fmt: skip
OLI = Sensor(
    "Landsat OLI",
    r"l[co]0?[89]|landsat.?[89]|l[89](?![a-z\d])|l0[89]\.002|ga_ls[89]|hls2?.?l30",
    r"\b(SR_?B(and)?6|(ST|BT)_?B(and)?1[01]|(SR_)?QA_AEROSOL|lwir1[12])\b"
    r"|^(?!.*\bB(0?8A?|12)\b)(?=.*\bFmask\b).*\bB10\b",
    (
        Layer("B1 coastal", 443), Layer("B2 blue", 482), Layer("B3 green", 561), Layer("B4 red", 655),
        Layer("B5 nir nir08", 865), Layer("B6 swir16", 1609), Layer("B7 swir22", 2201),
        Layer("B8 pan", None, "panchromatic"), Layer("B9 cirrus", 1373, "cirrus"),
        Layer("B10 lwir11", 10895, "thermal"), Layer("B11 lwir12", 12005, "thermal"),
    ),
)  # fmt: skip
TM = Sensor(
    "Landsat TM/ETM+",
    r"lt0?[45]|le0?7|l(?:and)?sat.?[457]|l[457](?![a-z\d])|l7\d{7}|l0[457]\.002|ga_ls[57]",
    r"\b((ST|BT)_?B(and)?6|B6_VCID_\d|(SR_)?ATMOS_OPACITY)\b",
    (
        Layer("B1 blue", 485), Layer("B2 green", 560), Layer("B3 red", 660), Layer("B4 nir nir08", 835),
        Layer("B5 swir16", 1650), Layer("B6 B6_VCID_1 B6_VCID_2 lwir", 11450, "thermal"),
        Layer("B7 swir22", 2220), Layer("B8 pan", None, "panchromatic"),
    ),
)  # fmt: skip
EARLY_MSS = Sensor(
    "Landsat 1-3 MSS",
    r"lm0?[123]",
    "",
    (Layer("B4", 550), Layer("B5", 650), Layer("B6", 750), Layer("B7", 950)),
)
LATE_MSS = Sensor(
    "Landsat 4-5 MSS",
    r"lm0?[45]",
    "",
    (Layer("B1", 550), Layer("B2", 650), Layer("B3", 750), Layer("B4", 950)),
)
MODIS = Sensor(
    "MODIS",
    r"m[oyc]d(?:09|13|43)|modis-(?:09|13|43)",
    r"\bsur_refl_b0\d|Nadir_Reflectance_Band|16.days.(NDVI|EVI|\w+.reflectance)",
    (
        Layer("B1 red", 645), Layer("B2 NIR", 858), Layer("B3 blue", 469), Layer("B4 green", 555),
        Layer("B5", 1240), Layer("B6", 1640), Layer("B7 MIR", 2130), Layer("NDVI EVI", None, "index"),
    ),
)  # fmt: skip
SUPERDOVE = Sensor(
    "PlanetScope",
    r"analyticms|planetscope|psscene",
    r"\bgreen_i\b",
    (
        Layer("coastal_blue", 443), Layer("blue", 490), Layer("green_i", 531), Layer("green", 565),
        Layer("yellow", 610), Layer("red", 665), Layer("rededge", 705), Layer("nir", 865),
    ),
)  # fmt: skip
C_SAR = Sensor(
    "Sentinel-1 C-SAR",
    r"s1[a-d]?(?![a-z\d])|sentinel.?1",
    r"^([VH]{2} )+\w*(angle|mask)",
    (Layer("VV VH HH HV", None, "backscatter"),),
)

# Of several signatures that match, the first applies.
SENSORS = MODIS, OLI, TM, MSI, EARLY_MSS, LATE_MSS, SUPERDOVE, C_SAR
