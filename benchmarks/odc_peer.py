"""Load remote band files with odc-stac, in chunks of 2048 pixels, and discard the pixels.

python odc_peer.py THREAD_COUNT BAND_COUNT LOCAL_COPY_OF_ONE_FILE URL...
"""

import datetime
import itertools
import sys

import dask
import odc.stac
import pystac
import rasterio


def build_item(index, urls, projection):
    date = datetime.datetime(2022, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(index)
    extensions = ["https://stac-extensions.github.io/projection/v2.0.0/schema.json"]
    item = pystac.Item(str(index), None, None, date, dict(projection), stac_extensions=extensions)
    for band, url in enumerate(urls):
        item.add_asset(f"band{band}", pystac.Asset(url, media_type=pystac.MediaType.COG, roles=["data"]))
    return item


def main(thread_count, band_count, local_path, *urls):
    with rasterio.open(local_path) as raster:
        projection = {
            "proj:code": str(raster.crs),
            "proj:shape": raster.shape,
            "proj:transform": raster.transform[:6],
        }
    batches = itertools.batched(urls, int(band_count), strict=True)
    items = [build_item(index, date_urls, projection) for index, date_urls in enumerate(batches)]
    odc.stac.configure_rio(cloud_defaults=True)
    cube = odc.stac.load(items, dtype="uint16", chunks={"x": 2048, "y": 2048})
    corners = [
        band.data.map_blocks(lambda chunk: chunk[:, :1, :1].copy()) for band in cube.data_vars.values()
    ]
    dask.compute(*corners, scheduler="threads", num_workers=int(thread_count))


if __name__ == "__main__":
    main(*sys.argv[1:])
