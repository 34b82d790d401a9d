"""STAC items with small rasters behind their assets."""

import json
import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.warp import transform_geom
from shapely import box

from tests.helpers import write_raster

SIDE = 720  # metres, a multiple of every pixel size
# The reflectance of vegetation, soil and water, in vertical stripes, by wavelength in nanometres.
WAVELENGTHS = 440, 490, 560, 665, 705, 740, 790, 950, 1610, 2200
SPECTRA = np.array([
    [0.025, 0.03, 0.06, 0.035, 0.10, 0.28, 0.36, 0.37, 0.17, 0.08],
    [0.10, 0.12, 0.16, 0.21, 0.23, 0.24, 0.26, 0.28, 0.36, 0.31],
    [0.05, 0.05, 0.05, 0.03, 0.03, 0.02, 0.02, 0.015, 0.012, 0.01],
])  # fmt: skip
SENTINEL_BANDS = {
    "B01": 443, "B02": 492, "B03": 560, "B04": 665, "B05": 704, "B06": 740, "B07": 783, "B08": 833,
    "B8A": 865, "B09": 945, "B11": 1614, "B12": 2202,
}  # fmt: skip
SENTINEL_PIXEL_SIZES = dict.fromkeys(["B02", "B03", "B04", "B08"], 10) | {"B01": 60, "B09": 60}
OLI_WAVELENGTHS = 443, 482, 561, 655, 865, 1609, 2201
LANDSAT_BANDS = {f"SR_B{number}": value for number, value in enumerate(OLI_WAVELENGTHS, 1)}
DEA_BANDS = {f"B0{number}": value for number, value in enumerate(OLI_WAVELENGTHS, 1)}
CLOUD_HEIGHT = 120  # metres from the top


def make_class_ids(pixel_size):
    side = SIDE // pixel_size
    return np.broadcast_to(np.arange(side) * 3 // side + 1, (side, side)).astype("uint8")


def make_reflectance(wavelength, pixel_size, spectra=SPECTRA):
    """Return the (y, x) reflectance of the stripes. Its noise is constant over 60 m, so on every grid."""
    means = np.array([np.interp(wavelength, WAVELENGTHS, spectrum) for spectrum in spectra])
    noise = np.random.default_rng(wavelength).normal(0, 0.002, (SIDE // 60, SIDE // 60))
    return np.kron((means[make_class_ids(60) - 1] + noise).round(4), np.ones((60 // pixel_size,) * 2))


def make_cloud_layer(pixel_size, clear_value, cloud_value, dtype):
    values = np.full((SIDE // pixel_size,) * 2, clear_value, dtype)
    values[: CLOUD_HEIGHT // pixel_size] = cloud_value
    return values


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def write_item_collection(path, items):
    return write_json(path, {"type": "FeatureCollection", "features": items})


def write_assets(item, directory, make_pixels, keeps_shapes=False):
    """Write `make_pixels(file stem, pixel size)`, unless it is None, for each raster of a provider's `item`.

    Unless `keeps_shapes`, the item is changed to declare the small rasters.
    """
    properties = item["properties"]
    for asset in item["assets"].values():
        fields, path = properties | asset, directory / asset["href"]
        if "proj:transform" not in fields or path.suffix.lower() not in (".tif", ".jp2"):
            continue
        transform = Affine(*fields["proj:transform"][:6])
        if (pixels := make_pixels(path.stem, int(transform.a))) is not None:
            crs = fields.get("proj:code") or f"EPSG:{fields['proj:epsg']}"
            jpeg_profile = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
            profile = jpeg_profile if path.suffix == ".jp2" else {}
            write_raster(path, pixels, crs=crs, transform=transform, **profile)
        if not keeps_shapes:
            (asset if "proj:shape" in asset else properties)["proj:shape"] = [int(SIDE // transform.a)] * 2
    return item


def build_sentinel_encoder(offset, spectra=SPECTRA):
    """Encode Level-2A as ESA specifies: 10,000 × reflectance + `offset`. In SCL, 4 is clear and 9 cloud."""

    def make_pixels(stem, pixel_size):
        if "SCL" in stem:
            return make_cloud_layer(pixel_size, 4, 9, "uint8")
        wavelength = next((value for name, value in SENTINEL_BANDS.items() if name in stem.split("_")), None)
        if wavelength:
            return (
                (make_reflectance(wavelength, pixel_size, spectra) * 10_000 + offset).round().astype("uint16")
            )
        return None

    return make_pixels


def encode_landsat(stem, pixel_size):
    """Collection 2 is 0.0000275 × value − 0.2. In QA_PIXEL, 21824 is clear land and 22280 cloud."""
    if match := re.search(r"SR_B\d$", stem):
        return (
            ((make_reflectance(LANDSAT_BANDS[match[0]], pixel_size) + 0.2) / 2.75e-5).round().astype("uint16")
        )
    if stem.endswith("ST_B10"):
        return make_cloud_layer(pixel_size, 44_000, 30_000, "uint16")
    return make_cloud_layer(pixel_size, 21_824, 22_280, "uint16") if stem.endswith("QA_PIXEL") else None


def encode_dea(stem, pixel_size):
    """NBART is 10,000 × reflectance as int16. In Fmask, 1 is valid and 2 cloud."""
    if match := re.search(r"band(0[1-8])$", stem):
        return (
            (make_reflectance(DEA_BANDS.get(f"B{match[1]}", 590), pixel_size) * 10_000)
            .round()
            .astype("int16")
        )
    return make_cloud_layer(pixel_size, 1, 2, "uint8") if stem.endswith("fmask") else None


def build_item(item_id, time, assets, version="1.0.0", **properties):
    """Build an item. A key of `properties` has two underscores in place of its colon."""
    properties = {key.replace("__", ":"): value for key, value in properties.items()}
    return {
        "type": "Feature", "stac_version": version, "id": item_id, "geometry": None, "links": [],
        "properties": {"datetime": f"{time.isoformat()}Z", **properties}, "assets": assets,
    }  # fmt: skip


def build_sentinel_item(day=0, tile=0, is_offset_applied=True, sequence=0):
    """Build an item in the style of Earth Search, without its rasters. Tiles adjoin from west to east."""
    time = datetime(2023, 6, 1, 10) + timedelta(day)
    item_id = f"S2A_33T{chr(65 + tile // 26)}{chr(65 + tile % 26)}_{time:%Y%m%d}_{sequence}_L2A"
    names = {"blue": "B02", "green": "B03", "red": "B04", "nir": "B08", "swir16": "B11", "swir22": "B12"}
    assets = {}
    for key, name in (*names.items(), ("scl", "SCL")):
        size = SENTINEL_PIXEL_SIZES.get(name, 20)
        band = (
            {"data_type": "uint8"} if key == "scl" else {"data_type": "uint16", "scale": 1e-4, "offset": -0.1}
        )
        assets[key] = {
            "href": f"./{item_id}/{name}.tif", "type": "image/tiff; application=geotiff", "roles": ["data"],
            "proj:shape": [SIDE // size] * 2, "raster:bands": [{"nodata": 0, **band}],
            "proj:transform": [size, 0, 499_980 + tile * SIDE, 0, -size, 5_000_040],
        }  # fmt: skip
    return build_item(
        item_id, time, assets, platform="sentinel-2a", proj__epsg=32633, s2__processing_baseline="05.09",
        s2__sequence=str(sequence), earthsearch__boa_offset_applied=is_offset_applied,
    )  # fmt: skip


def write_sentinel_item(directory, offset=0, spectra=SPECTRA, **options):
    """Write the rasters of `build_sentinel_item`, whose stored values include `offset`, and return it."""
    item = build_sentinel_item(**{"is_offset_applied": not offset} | options)
    return write_assets(item, directory, build_sentinel_encoder(offset, spectra))


def write_sentinel_labels(path):
    """Write the class ids of the first tile of `build_sentinel_item`."""
    return write_raster(
        path, make_class_ids(10), crs="EPSG:32633", transform=Affine(10, 0, 499_980, 0, -10, 5_000_040)
    )


def describe_raster(path, href):
    """Return the asset of the raster at `path`, with the fields of STAC 1.1, and its geometry."""
    with rasterio.open(path) as raster:
        asset = {
            "href": href, "type": "image/tiff; application=geotiff", "roles": ["data"],
            "proj:code": raster.crs.to_string(), "proj:shape": raster.shape,
            "proj:transform": raster.transform[:6],
            "data_type": raster.dtypes[0], "bands": [{"name": name} for name in raster.descriptions],
        }  # fmt: skip
        return asset, transform_geom(raster.crs, "EPSG:4326", box(*raster.bounds))


def write_slovenia_catalog(data, directory, step=1):
    """Write every `step`th date of slovenia_s2 as a self-contained static Catalog, and return its items."""
    items = []
    for scene in sorted((data / "slovenia_s2/scenes").iterdir())[::step]:
        mask, item_directory = data / f"slovenia_s2/masks/{scene.stem}_CLM.tif", directory / scene.stem
        item_directory.mkdir(parents=True)
        asset, geometry = describe_raster(scene.copy_into(item_directory), scene.name)
        clouds = describe_raster(mask.copy_into(item_directory), mask.name)[0] | {"roles": ["cloud"]}
        time = datetime.strptime(scene.stem[-15:], "%Y%m%dT%H%M%S")
        item = build_item(scene.stem, time, {"data": asset, "clouds": clouds}, "1.1.0") | {
            "geometry": geometry
        }
        items.append(write_json(item_directory / "item.json", item))
    links = [{"rel": "item", "href": f"./{Path(*path.parts[-2:])}"} for path in items]
    write_json(directory / "items.json", build_catalog(links))
    return items


def build_catalog(links, **fields):
    return {
        "type": "Catalog",
        "stac_version": "1.1.0",
        "id": "catalog",
        "description": "Test",
        "links": links,
        **fields,
    }
