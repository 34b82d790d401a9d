"""The table of products: file names, quality and ancillary layers, and the conversion of stored values."""

from dataclasses import replace

from rsfeature.products.quality import ALPHA, BINARY_MASK, FMASK, MaskEncoding
from rsfeature.products.schema import Layer, Product, Role, Scaling
from rsfeature.products.sensors import C_SAR, EARLY_MSS, LATE_MSS, MODIS, MSI, OLI, SUPERDOVE, TM

# Masks that belong to no product.
COMMON_MASKS = (
    Layer.from_encoding("cloud clouds cloud_mask CLM", BINARY_MASK),
    Layer.from_encoding("alpha dataMask", ALPHA),
)
# The directory layouts of the products below, as regular expressions.
METADATA_FILE_PATTERN = r"(?i)_MTL\.(txt|xml|json)$|(?<=/)(MTD_MSIL\w+\.xml|manifest\.safe)$"
PRODUCT_DIRECTORY_PATTERN = r"S2[A-D]_|L[COETM]\d\w{18}"
IMAGE_SUBDIRECTORY_PATTERN = r"/GRANULE/[^/]+/IMG_DATA$|(?<=\.SAFE)/measurement$"
RESOLUTION_SUBDIRECTORY_PATTERN = r"/R\d+m$"
ANCILLARY_SUBDIRECTORY_PATTERN = (
    r"/(QI_DATA(?!/MSK_CLASSI_B00\.jp2$)|AUX_DATA|HTML|gap_mask)/|\.SAFE/preview/"
)
PREVIEW_LAYER_PATTERN = r"tci|pvi"
PATH_ROW_PATTERN = r"L[A-Z]\d{7}"  # directly precedes the date in a Landsat id from before 2017
BAND_NUMBER_PATTERN = r"(?i)(?<![a-z\d])(?:S[RT]_)?B(?:and)?_?\d{1,3}A?(?:_VCID_\d)?(?![a-z\d])"
# Of two files of one band, such as SR_B4 and TOA_B4, the one that matches is used.
PREFERRED_BAND_PATTERN = r"(?i)S[RT]_?B"

_APPEEARS_ID = r"({}\.\d{{3}})_.*(_(?:doy)?\d{{7,}}(?:T\d{{6}})?_aid\d+(?:_\d\d?[NS]\b)?)"
_INT16_REFLECTANCE = Scaling("int16", 1e-4, 0, -9999)
_ANGLES = Layer("SZA SAA VZA VAA", role="ancillary")

# Excluded: no data, defective, cloud shadow, cloud of medium and of high probability, cirrus.
_SCL = MaskEncoding.from_codes("Sentinel-2 SCL", [2, 4, 5, 6, 7, 11], [0, 1, 3, 8, 9, 10, 255])
# Bits: cloud, cirrus.
_QA60 = MaskEncoding.from_bits("Sentinel-2 QA60", "1.. .... ....", "1... .... ....")
_SENTINEL_2_LAYERS = (
    Layer.from_encoding("SCL", replace(_SCL, may_be_binary=True)),
    Layer.from_encoding("QA60", replace(_QA60, may_be_binary=True)),
    # The bands of the file: opaque cloud, cirrus, snow.
    Layer.from_encoding("MSK_CLASSI_B00", BINARY_MASK, is_multiband=True, mask_band_count=2),
    Layer.from_encoding("MSK_CLASSI_OPAQUE MSK_CLASSI_CIRRUS", BINARY_MASK),
    Layer(
        "AOT WVP TCI TCI_R TCI_G TCI_B PVI CLD SNW CLP QA10 QA20 MSK_CLDPRB MSK_SNWPRB MSK_CLASSI_SNOW_ICE",
        role="ancillary",
    ),
    Layer("cloud snow visual overview preview rendered_preview", role="ancillary", is_generic=True),
)
_SENTINEL_2 = Product(
    "Sentinel-2 Level-1C and Level-2A",
    (MSI,),
    {
        "ESA, Copernicus Data Space, Planetary Computer": r"T\d\d[A-Z]{3}_\d{8}T\d{6}",
        "SAFE directory, STAC item": r"S2[A-D]_MSIL[12][AC]_\d{8}T\d{6}(?:_N\d{4})?_R\d{3}_T\w{5}",
        "Earth Search": r"S2[A-D]_T?\d\d?[A-Z]{3}_\d{8}(?:T\d{6}|_\d+)_L[12][AC]",
        "Earth Engine": r"\d{8}T\d{6}_\d{8}T\d{6}_T\d\d[A-Z]{3}",
    },
    _SENTINEL_2_LAYERS,
    dict.fromkeys(["reflectance", "cirrus"], Scaling("uint16", 1e-4, 0, 0)),
    metadata="MTD",
    baseline_offset=("04.00", -0.1),
    mask_paths=((r"IMG_DATA/(R\d+m/)?[^/]+$", "QI_DATA/MSK_CLASSI_B00.jp2"),),
)

_LANDSAT_SENSORS = OLI, TM, EARLY_MSS, LATE_MSS
_GAP_MASKS = "GM_B1 GM_B2 GM_B3 GM_B4 GM_B5 GM_B6_VCID_1 GM_B6_VCID_2 GM_B7 GM_B8"
# Bits: fill, dilated cloud, cirrus, cloud, shadow.
_QA_PIXEL = MaskEncoding.from_bits("Landsat QA_PIXEL", "1", "1.", "1..", "1...", "1 ....")
_COLLECTION_2_LAYERS = (
    Layer.from_encoding("QA_PIXEL", _QA_PIXEL),
    Layer(
        f"{_GAP_MASKS} QA_RADSAT QA_LINEAGE QA_AEROSOL SR_QA_AEROSOL CLOUD_QA SR_CLOUD_QA ATMOS_OPACITY "
        "SR_ATMOS_OPACITY ST_QA ST_ATRAN ST_CDIST ST_DRAD ST_EMIS ST_EMSD ST_TRAD ST_URAD "
        "atran cdist drad emis emsd trad urad",
        role="ancillary",
    ),
    Layer("qa", role="ancillary", is_generic=True),
    _ANGLES,
)
_COLLECTION_2_SCALINGS: dict[Role, Scaling] = {
    **dict.fromkeys(["reflectance", "cirrus", "panchromatic"], Scaling("uint16", 2.75e-5, -0.2, 0)),
    "thermal": Scaling("uint16", 0.00341802, 149.0, 0, "kelvin"),
}
_BQA = MaskEncoding.from_bits(
    "Landsat BQA",
    "1",  # fill
    "00.. .... ...1 ....", "00.. ...1 1... ....", "00.1 1... .... ....",  # cloud, shadow, cirrus
    "11.. .... .... ....", "..11 .... .... ....",  # cloud and cirrus before Collection 1
)  # fmt: skip
_COLLECTION_1_LAYERS = (
    Layer.from_encoding("BQA", _BQA),
    # Bits: fill, shadow, cloud.
    Layer.from_encoding("pixel_qa", MaskEncoding.from_bits("Landsat pixel_qa", "1", "1...", "1. ....")),
    Layer.from_encoding("fmask cfmask", FMASK),
    Layer(
        f"{_GAP_MASKS} radsat radsat_qa lineage_qa aerosol sr_aerosol sr_aerosol_qa sr_atmos_opacity "
        "sr_atmos_opacity_qa sr_cloud_qa cfmask_conf SOA4 SOZ4 SEA4 SEZ4 solar_azimuth_band4 "
        "solar_zenith_band4 sensor_azimuth_band4 sensor_zenith_band4",
        role="ancillary",
    ),
)
_COLLECTION_1_SCALINGS: dict[Role, Scaling] = {
    **dict.fromkeys(["reflectance", "cirrus", "panchromatic"], _INT16_REFLECTANCE),
    "thermal": Scaling("int16", 0.1, 0, -9999, "kelvin"),
}
_LANDSAT = (
    Product(
        "Landsat Collection 2 Level-2",
        (OLI, TM),
        {"USGS, Earth Search, Planetary Computer": r"L[COET]0\d_L2S[PR]_\d{6}_\d{8}(?:_\d{8})?_02_\w\w"},
        _COLLECTION_2_LAYERS,
        _COLLECTION_2_SCALINGS,
    ),
    Product(
        "Landsat Collection 2 ARD",
        (OLI, TM),
        {"USGS": r"L[COET]0\d_(?:CU|AK|HI)_\d{6}_\d{8}_\d{8}_02", "AppEEARS": _APPEEARS_ID.format(r"L0\d")},
        _COLLECTION_2_LAYERS,
        _COLLECTION_2_SCALINGS,
    ),
    Product(
        "Landsat Collection 2 Level-1",
        _LANDSAT_SENSORS,
        {"USGS, Planetary Computer": r"L[COETM]0\d_L1\w\w_\d{6}_\d{8}(?:_\d{8})?_02_\w\w"},
        _COLLECTION_2_LAYERS,
        metadata="MTL",
    ),
    Product(
        "Landsat Collection 1 and earlier",  # Level-1 is unsigned, and Level-2 is signed under the same id
        _LANDSAT_SENSORS,
        {
            "USGS": r"L[COETM]0\d_L\w{3}_\d{6}_\d{8}_\d{8}_01_\w\w",
            "USGS before 2017": r"L[COETM]\d{14}[A-Z]{3}\d\d",
        },
        _COLLECTION_1_LAYERS,
        _COLLECTION_1_SCALINGS,
        metadata="MTL",
    ),
    Product(
        "Landsat Collection 1 ARD",
        (OLI, TM),
        {"USGS": r"L[COET]0\d_(?:CU|AK|HI)_\d{6}_\d{8}_\d{8}_C01_V\d\d"},
        _COLLECTION_1_LAYERS,
        _COLLECTION_1_SCALINGS,
    ),
)

_HLS = Product(
    "Harmonized Landsat and Sentinel-2",
    (OLI, MSI),
    {
        "LP DAAC, Planetary Computer": r"HLS\.[LS]30\.T\w{5}\.\d{7}T\d{6}",
        "AppEEARS": _APPEEARS_ID.format("HLS[LS]30"),
    },
    (Layer.from_encoding("Fmask", FMASK), _ANGLES),
    {
        **dict.fromkeys(["reflectance", "cirrus"], _INT16_REFLECTANCE),
        "thermal": Scaling("int16", 0.01, 0, -9999, "degrees Celsius"),
    },
)

_DEA_ATTRIBUTES = (
    "azimuthal_exiting azimuthal_incident combined_terrain_shadow exiting_angle incident_angle time_delta "
    "nbar_contiguity nbart_contiguity relative_azimuth relative_slope satellite_azimuth satellite_view "
    "solar_azimuth solar_zenith s2cloudless_prob s2cloudless_mask"
)
_DEA_LAYERS = (
    # Kept: valid, snow, water. Excluded: no data, cloud, shadow.
    Layer.from_encoding("oa_fmask fmask", MaskEncoding.from_codes("DEA Fmask", [1, 4, 5], [0, 2, 3])),
    Layer.from_encoding("oa_s2cloudless_mask", MaskEncoding.from_codes("DEA s2cloudless", [1], [0, 2])),
    Layer(" ".join(f"oa_{name}" for name in _DEA_ATTRIBUTES.split()), role="ancillary"),
    Layer(_DEA_ATTRIBUTES, role="ancillary", is_generic=True),
    Layer("nbart_coastal_aerosol", 443), Layer("nbart_blue", 485), Layer("nbart_green", 560),
    Layer("nbart_red", 660),
)  # fmt: skip
_DEA_SCALINGS: dict[Role, Scaling] = dict.fromkeys(
    ["reflectance", "panchromatic"], Scaling("int16", 1e-4, 0, -999)
)
_DEA = (
    Product(
        "Digital Earth Australia Landsat",
        (OLI, TM),
        {"DEA": r"(ga_ls\d[a-z])_(?:ard|nbart?|oa)(_3-\d+-\d+_\d{6}_\d{4}-\d\d-\d\d)"},
        (
            *_DEA_LAYERS, Layer("nbart_nir", 850), Layer("nbart_swir_1", 1630), Layer("nbart_swir_2", 2210),
            Layer("nbart_panchromatic", None, "panchromatic"),
        ),
        _DEA_SCALINGS,
    ),
    Product(
        "Digital Earth Australia Sentinel-2",
        (MSI,),
        {"DEA": r"(ga_s2[a-d]m)_(?:ard|nbart?|oa)(_3-\d+-\d+_\d\d[A-Z]{3}_\d{4}-\d\d-\d\d)"},
        (
            *_DEA_LAYERS, Layer("nbart_red_edge_1", 704), Layer("nbart_red_edge_2", 740),
            Layer("nbart_red_edge_3", 783), Layer("nbart_nir_1", 833), Layer("nbart_nir_2", 865),
            Layer("nbart_swir_2", 1614), Layer("nbart_swir_3", 2202),
        ),
        _DEA_SCALINGS,
    ),
)  # fmt: skip

# Bits: cloudy, mixed, shadow, high cirrus, the internal cloud flag.
_MODIS_STATE = MaskEncoding.from_bits("MODIS state", "01", "10", "1..", "11 .... ....", "1.. .... ....")
# Kept: good, marginal. Excluded: snow or ice, cloudy, estimated, fill.
_MODIS_RELIABILITY = MaskEncoding.from_codes("MODIS pixel reliability", [0, 1], [2, 3, 4, -1, 255])
_MODIS_ID = r"{}\.A\d{{7}}(?:\.h\d\dv\d\d)?(?:\.\d{{3}}(?:\.\d{{13}})?)?"
_MODIS = (
    Product(
        "MODIS surface reflectance",
        (MODIS,),
        {
            "LP DAAC, Planetary Computer": _MODIS_ID.format(r"M[OY]D09\w\w"),
            "AppEEARS": _APPEEARS_ID.format(r"M[OY]D09\w\w"),
        },
        (
            Layer.from_encoding(
                "sur_refl_state_500m sur_refl_state_250m state_500m state_250m state_1km StateQA",
                _MODIS_STATE,
            ),
            Layer.from_encoding("State", _MODIS_STATE, is_generic=True),
            Layer(
                "sur_refl_qc_500m sur_refl_qc_250m qc_500m qc_250m sur_refl_szen sur_refl_vzen sur_refl_raz "
                "sur_refl_day_of_year num_observations_500m num_observations_1km obscov_500m iobs_res "
                "granule_pnt orbit_pnt gflags q_scan",
                role="ancillary",
            ),
            Layer(
                "QA Range SolarZenith SolarAzimuth SensorZenith SensorAzimuth ViewZenith RelativeAzimuth "
                "DayOfYear num_observations obscov szen vzen raz",
                role="ancillary",
                is_generic=True,
            ),
        ),
        {"reflectance": Scaling("int16", 1e-4, 0, -28672)},
    ),
    Product(
        "MODIS vegetation indices",
        (MODIS,),
        {
            "LP DAAC, Planetary Computer": _MODIS_ID.format(r"M[OY]D13\w\w"),
            "AppEEARS": _APPEEARS_ID.format(r"M[OY]D13\w\w"),
        },
        (
            Layer.from_encoding("pixel_reliability reliability SummaryQA", _MODIS_RELIABILITY),
            Layer("VI_Quality DetailedQA composite_day_of_the_year", role="ancillary"),
            Layer(
                "view_zenith_angle sun_zenith_angle relative_azimuth_angle ViewZenith SolarZenith "
                "RelativeAzimuth DayOfYear",
                role="ancillary",
                is_generic=True,
            ),
        ),
        {"reflectance": Scaling("int16", 1e-4, 0, -1000), "index": Scaling("int16", 1e-4, 0, -3000, "index")},
    ),
)

# The first band of a UDM2 is 1 where the ground is free of cloud, haze, shadow and snow.
_UDM2 = MaskEncoding.from_codes("PlanetScope UDM2", [1], [0])
_PLANETSCOPE_ID = r"\d{8}_\d{6}(?:_\d\d?)?_[\da-f]{4}_[13]B"
_PLANETSCOPE_LAYERS = (
    Layer.from_encoding("udm2", _UDM2, is_multiband=True),
    Layer.from_encoding("clear", _UDM2, is_generic=True, is_multiband=True),
    Layer("haze_light haze_heavy udm1 DN_udm", role="ancillary"),
    Layer("snow shadow confidence udm", role="ancillary", is_generic=True),
)
_PLANETSCOPE = (
    Product(
        "PlanetScope surface reflectance",
        (SUPERDOVE,),
        {"Planet": rf"{_PLANETSCOPE_ID}(?=_Analytic(?:MS)?(?:_8b)?_SR)"},
        _PLANETSCOPE_LAYERS,
        {"reflectance": Scaling("uint16", 1e-4, 0, 0)},
        is_multiband=True,
    ),
    Product(
        "PlanetScope",
        (SUPERDOVE,),
        {"Planet": _PLANETSCOPE_ID},
        _PLANETSCOPE_LAYERS,
        is_multiband=True,
        mask_paths=(
            (r"_Analytic(MS)?(_SR|_8b|_harmonized)*(?=[^/]*$)", "_udm2"),
            (r"(?=\.tiff?$)", "_udm2"),  # composites
        ),
    ),
)

_SENTINEL_1 = Product(
    "Sentinel-1",
    (C_SAR,),
    {
        "ESA, Copernicus Data Space": r"(s1[a-d]-\w\w-grd)-[hv]{2}(-\d{8}t\d{6})",
        "Earth Engine, STAC item": r"S1[A-D]_\w\w_GRD\w_1S\w\w_\d{8}T\d{6}",
        "ASF": r"S1[A-D]_\w\w_\d{8}T\d{6}_\w{3}_RTC\d\d_\w_\w{6}_\w{4}",
        "OPERA": r"OPERA_L2_RTC-S1_T\d{3}-\d{6}-IW\d_\d{8}T\d{6}Z",
    },
    (Layer("angle incidence_angle local_incidence_angle", role="ancillary", is_generic=True),),
)

# Of several products whose id matches, or that have a layer of one name, the first applies.
PRODUCTS = *_LANDSAT, _HLS, _SENTINEL_2, *_DEA, *_MODIS, *_PLANETSCOPE, _SENTINEL_1
