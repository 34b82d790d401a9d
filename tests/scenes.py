"""Small Landsat and Sentinel-2 products in the official layouts, and functions to read scenes."""

import numpy as np
from affine import Affine
from rasterio.windows import Window

from rsfeature.io.discovery.scene_finder import find_scenes
from rsfeature.options import SceneOptions
from tests.helpers import make_three_class_scene, write_raster

LANDSAT_7 = "LE07_L2SP_016035_20200601_20200823_02_T1"
LANDSAT_8 = "LC08_L2SP_016035_20200609_20200824_02_T1"
SAFE = "S2B_MSIL2A_20230823T095559_N0509_R122_T17SNV_20230823T124759"
SENTINEL_BANDS = ["B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12"]
SENTINEL_PIXEL_SIZES = [60, 10, 10, 10, 20, 20, 20, 10, 20, 60, 60, 20, 20]
CLEAR, CLOUD = 21824, 22280  # in QA_PIXEL


def find_all_scenes(*locations, **options):
    return find_scenes(locations, SceneOptions(**options))


def find_single_scene(*locations, **options):
    (scene,) = find_all_scenes(*locations, **options)
    return scene


def read_block(scene, bands=None, window=None):
    with scene.open(range(len(scene.bands)) if bands is None else bands) as reader:
        return reader(window or Window(0, 0, scene.grid.width, scene.grid.height))


def read_measurements(scene, bands=None, window=None):
    """Read the (band, y, x) measurements of `scene`, with NaN for missing values."""
    block = read_block(scene, bands, window)
    return block.compute_measurements(np.arange(block.pixels[0].size)).T.reshape(block.pixels.shape)


def list_band_names(scene):
    return [scene.bands[index].name for index in scene.selected_bands]


def make_transform(size, x=500_000, y=4_000_000):
    return Affine(size, 0, x, 0, -size, y)


def write_landsat_product(directory, product=LANDSAT_8, with_mtl=True):
    """Write a Collection 2 Level-2 product, cloudy in rows 0-3. Return its blue to SWIR 2 reflectance."""
    pixels = make_three_class_scene(band_count=7)[0] + 8000
    band_ids = [1, 2, 3, 4, 5, 6, 7] if product.startswith("LC") else [None, 1, 2, 3, 4, 5, 7]
    thermal = "ST_B10" if product.startswith("LC") else "ST_B6"
    qa_pixel = np.full((32, 32), CLEAR, np.uint16)
    qa_pixel[:4] = CLOUD
    files = {f"SR_B{band_id}": plane for band_id, plane in zip(band_ids, pixels, strict=True) if band_id}
    files |= {thermal: pixels[0] + 30000, "QA_PIXEL": qa_pixel, "QA_RADSAT": qa_pixel * 0}
    files |= dict.fromkeys(("SR_QA_AEROSOL", "SR_CLOUD_QA", "ST_QA", "ST_TRAD", "ST_EMIS"), pixels[1])
    for name, plane in files.items():
        write_raster(directory / f"{product}_{name}.TIF", plane, nodata=1 if name == "QA_PIXEL" else 0)
    write_raster(directory / f"{product}_thumb_small.jpeg", pixels[:3].astype(np.uint8), driver="JPEG")
    (directory / f"{product}_ANG.txt").write_text("GROUP = FILE_HEADER\n")

    def format_mtl_group(name, scale, offset):
        lines = [
            f"REFLECTANCE_MULT_BAND_{n} = {scale}\nREFLECTANCE_ADD_BAND_{n} = {offset}" for n in range(1, 8)
        ]
        return "\n".join([f"GROUP = {name}", *lines, f"END_GROUP = {name}"])

    if with_mtl:
        (directory / f"{product}_MTL.txt").write_text(f"""GROUP = LANDSAT_METADATA_FILE
{format_mtl_group("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS", "2.75e-05", "-0.2")}
TEMPERATURE_MULT_BAND_{thermal} = 0.00341802
TEMPERATURE_ADD_BAND_{thermal} = 149.0
{format_mtl_group("LEVEL1_RADIOMETRIC_RESCALING", "2.0000E-05", "-0.100000")}
END_GROUP = LANDSAT_METADATA_FILE
END
""")
    return pixels[1:] * 2.75e-5 - 0.2


def write_sentinel_product(directory, offset=-1000, name=SAFE):
    """Write a 36 x 36 Level-2A SAFE, cloudy in rows 0-5. Return its path and its reflectance by band."""
    safe = directory / f"{name}.SAFE"
    granule = "GRANULE/L2A_T17SNV_A033753_20230823T095553"
    image_paths, reflectance = [], {}

    def write_image(band, size, pixels):
        image_paths.append(f"{granule}/IMG_DATA/R{size}m/T17SNV_20230823T095559_{band}_{size}m")
        lossless = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
        write_raster(safe / f"{image_paths[-1]}.jp2", pixels, transform=make_transform(size), **lossless)

    scl = np.full((36, 36), 4, np.uint8)
    scl[:6] = 9
    pixels, _ = make_three_class_scene(36, 36, 13)
    for band, native_size, plane in zip(SENTINEL_BANDS, SENTINEL_PIXEL_SIZES, pixels, strict=True):
        if band != "B10":
            step = native_size // 10
            reflectance[band] = np.kron(plane[::step, ::step], np.ones((step, step))) / 10000
            for size in [10] if band == "B08" else [size for size in (10, 20, 60) if size >= native_size]:
                digital_numbers = plane[:: size // 10, :: size // 10].astype(int) - offset
                write_image(band, size, digital_numbers.astype(np.uint16))
    for size in 10, 20, 60:
        coarse = scl[:: size // 10, :: size // 10]
        write_image("TCI", size, np.stack([coarse] * 3))
        write_image("AOT", size, coarse.astype(np.uint16))
        if size > 10:
            write_image("SCL", size, coarse)
    write_raster(safe / granule / "QI_DATA/MSK_DETFOO_B02.jp2", scl, transform=make_transform(10))

    offset_elements = "".join(
        f'<BOA_ADD_OFFSET band_id="{index}">{offset}</BOA_ADD_OFFSET>' for index in range(13)
    )
    spectral_elements = "".join(
        f'<Spectral_Information bandId="{index}" physicalBand="{band.replace("B0", "B")}"/>'
        for index, band in enumerate(SENTINEL_BANDS)
    )
    (safe / "MTD_MSIL2A.xml").write_text(f"""<?xml version="1.0" encoding="UTF-8"?>
<n1:Level-2A_User_Product xmlns:n1="https://psd-14.sentinel2.eo.esa.int/PSD/User_Product_Level-2A.xsd"
 xsi:schemaLocation="https://psd-14.sentinel2.eo.esa.int/PSD/User_Product_Level-2A.xsd"
 xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><n1:General_Info>
<Product_Info><PRODUCT_URI>{safe.name}</PRODUCT_URI><PRODUCT_TYPE>S2MSI2A</PRODUCT_TYPE>
<Query_Options><PRODUCT_FORMAT>SAFE_COMPACT</PRODUCT_FORMAT></Query_Options>
<Product_Organisation><Granule_List><Granule imageFormat="JPEG2000">
{"".join(f"<IMAGE_FILE>{file}</IMAGE_FILE>" for file in image_paths)}
</Granule></Granule_List></Product_Organisation></Product_Info>
<Product_Image_Characteristics><QUANTIFICATION_VALUES_LIST>
<BOA_QUANTIFICATION_VALUE unit="none">10000</BOA_QUANTIFICATION_VALUE>
<AOT_QUANTIFICATION_VALUE unit="none">1000.0</AOT_QUANTIFICATION_VALUE></QUANTIFICATION_VALUES_LIST>
{f"<BOA_ADD_OFFSET_VALUES_LIST>{offset_elements}</BOA_ADD_OFFSET_VALUES_LIST>" if offset else ""}
<Spectral_Information_List>{spectral_elements}</Spectral_Information_List>
</Product_Image_Characteristics></n1:General_Info></n1:Level-2A_User_Product>""")
    size_elements = "".join(
        f'<Size resolution="{size}"><NROWS>{360 // size}</NROWS><NCOLS>{360 // size}</NCOLS></Size>'
        f'<Geoposition resolution="{size}"><ULX>500000</ULX><ULY>4000000</ULY></Geoposition>'
        for size in (10, 20, 60)
    )
    (safe / granule / "MTD_TL.xml").write_text(
        "<Level-2A_Tile_ID><Geometric_Info><Tile_Geocoding>"
        "<HORIZONTAL_CS_CODE>EPSG:32617</HORIZONTAL_CS_CODE>"
        f"{size_elements}</Tile_Geocoding></Geometric_Info></Level-2A_Tile_ID>"
    )
    return safe, reflectance
