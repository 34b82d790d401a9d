import numpy as np
import rasterio
from rasterio.windows import Window

import rsfeature
from benchmarks.scenes import write_mosaic_vrt
from tests.helpers import make_three_class_scene, write_raster


def test_output_over_4_gb_has_correct_blocks(tmp_path):
    tile_size, tiles_per_side = 2048, 12
    pixels, _ = make_three_class_scene(tile_size, tile_size, noise=600)
    model = rsfeature.train(*make_three_class_scene(64, 64, noise=600), k=2)
    tile = write_raster(tmp_path / "tile.tif", pixels, tiled=True, interleave="band")
    corners = np.array(list(np.ndindex(tiles_per_side, tiles_per_side))) * tile_size
    windows = [Window(left, top, tile_size, tile_size) for top, left in corners.tolist()]
    output = tmp_path / "reduced.tif"
    rsfeature.reduce(model, write_mosaic_vrt(tile, tiles_per_side), output)
    expected = model.reduce(pixels)
    with rasterio.open(output) as result:
        is_equal = [np.array_equal(result.read(window=window), expected) for window in windows]
    file_size = output.stat().st_size
    output.unlink()
    assert file_size > 2**32
    assert all(is_equal)
