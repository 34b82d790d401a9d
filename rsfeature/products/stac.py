"""How the providers of STAC items spell what identifies a product and its processing."""

from datetime import datetime

from rsfeature.products.table import PRODUCTS

_PRODUCTS_BY_NAME = {product.name: product for product in PRODUCTS}
# For an item in which no product id remains.
COLLECTION_PRODUCTS = {
    **dict.fromkeys(
        ["sentinel-2-l2a", "sentinel-2-c1-l2a", "sentinel-s2-l2a-cogs"],
        _PRODUCTS_BY_NAME["Sentinel-2 Level-1C and Level-2A"],
    ),
    **dict.fromkeys(["landsat-c2-l2", "landsat-c2l2-sr"], _PRODUCTS_BY_NAME["Landsat Collection 2 Level-2"]),
}
PRODUCT_ID_PROPERTIES = "s2:product_uri", "sentinel:product_id"
BASELINE_PROPERTIES = "s2:processing_baseline", "sentinel:processing_baseline", "processing:version"
BASELINE_PATTERN = r"_N(\d\d)(\d\d)_R\d{3}_"  # in a product id
OFFSET_START = datetime(2022, 1, 25)  # the first acquisitions of baseline 04.00
DATATAKE_PATTERN = r"S2[A-D]_MSIL[12][AC]_\d{8}T\d{6}"
# Earth Search subtracted the offset from some files. Its items say so in these flags, which are often wrong.
OFFSET_FLAG_PROPERTIES = "earthsearch:boa_offset_applied", "sentinel:boa_offset_applied"
SEQUENCE_PROPERTIES = "s2:sequence", "sentinel:sequence"  # of Earth Search
# Each of these rises when an acquisition is processed again, in the order of their reliability.
REVISION_PROPERTIES = (
    *("s2:generation_time", "processing:datetime", "odc:processing_datetime", "landsat:product_generated"),
    *(*SEQUENCE_PROPERTIES, "version", "created", "updated"),
)
COPY_SUFFIX_PATTERN = r"[-_]jp2$"  # in the key of an asset that repeats another in a second format
SUPERSEDED_ASSET_PATTERN = r"nbar_"  # NBART is NBAR with a correction for terrain
