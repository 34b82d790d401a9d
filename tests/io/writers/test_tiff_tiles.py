"""Read the tiles back with GDAL, which is independent of the code that writes them."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from rsfeature.io.writers.geotiff import GeoTiffWriter
from rsfeature.io.writers.output_spec import OutputSpec
from rsfeature.io.writers.tiff_tiles import TileLayout
from rsfeature.legend import MapClass
from rsfeature.prediction.block_plan import BlockPlan
from rsfeature.raster.grid import Grid

GEOREFERENCING = Affine(10, 0, 300_000, 0, -10, 5_900_000), CRS.from_epsg(32633)
SIZES = st.integers(1, 700)


def write_and_open(path, grid, spec, pixels, plan):
    layout = TileLayout.from_block_shape(grid, spec, (plan.block_height, plan.block_width))
    writer = GeoTiffWriter(path, grid, spec, layout)
    with contextlib.ExitStack() as stack:
        stack.callback(writer.discard)
        for window in map(plan.get_window, np.random.default_rng(0).permutation(len(plan)).tolist()):
            for tile in layout.encode_tiles(window, pixels[:, *window.toslices()]):
                writer.write_tile(tile)
        writer.commit({"note": "complete"})
    return rasterio.open(path)


@settings(max_examples=60)
@given(
    shape=st.tuples(st.integers(1, 3), SIZES, SIZES),
    tile_shape=st.tuples(SIZES, SIZES),
    values_per_pixel=st.sampled_from([1, 300, 30_000]),
    block_size=st.none() | st.integers(16, 700),
    dtype=st.sampled_from(["uint8", "uint16", "float32"]),
)
# GDAL would split one tall strip into many.
@example((1, 5000, 40), (1, 40), 1, None, "uint8")
@example((1, 5000, 40), (1, 40), 1, None, "float32")
@example((3, 5000, 40), (1, 40), 1, None, "float32")
def test_blocks_of_any_shape_and_order_round_trip(
    tmp_path_factory, shape, tile_shape, values_per_pixel, block_size, dtype
):
    pixels = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    grid, spec = Grid(*shape[1:], *GEOREFERENCING), OutputSpec(tuple("abc"[: len(pixels)]), dtype, 255)
    plan = BlockPlan.from_scene(
        SimpleNamespace(grid=grid, tile_shape=tile_shape), values_per_pixel, block_size
    )
    with write_and_open(tmp_path_factory.mktemp("tiles") / "out.tif", grid, spec, pixels, plan) as raster:
        assert np.array_equal(raster.read(), pixels)
        assert Grid.from_dataset(raster) == grid
        assert (raster.descriptions, raster.nodata) == (spec.band_names, 255)


@pytest.mark.parametrize("columns", [32, 50], ids=["tiles", "strips"])
def test_writer_preserves_gcps_rpcs_and_palette(tmp_path, columns):
    gcps = tuple(GroundControlPoint(row, column, 15 + column, 50 - row) for row, column in np.ndindex(2, 2))
    coefficients = [1.0] + [0.0] * 19
    rpcs = RPC(
        90, 500, 50, 0.1, coefficients, coefficients, 20, 20, 15, 0.1, coefficients, coefficients, 25, 25
    )
    grid = Grid(40, 50, crs=CRS.from_epsg(4326), gcps=gcps, rpcs=rpcs)
    spec = OutputSpec(("class",), "uint8", 0, (MapClass(1, "water", "#0010ff"),))
    plan = BlockPlan(40, 50, 32, columns, 1)
    with write_and_open(tmp_path / "map.tif", grid, spec, np.ones((1, 40, 50), "uint8"), plan) as raster:
        stored_gcps, crs = raster.gcps
        assert [(gcp.x, gcp.y) for gcp in stored_gcps] == [(gcp.x, gcp.y) for gcp in gcps]
        assert (crs, raster.rpcs.lat_off, raster.colormap(1)[1]) == (grid.crs, 50, (0, 16, 255, 255))
