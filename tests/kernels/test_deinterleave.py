import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window

from rsfeature.io.discovery.scene_finder import find_scenes
from rsfeature.kernels.deinterleave import deinterleave_bands
from rsfeature.options import SceneOptions
from tests.helpers import write_raster


@given(
    st.sampled_from(["uint8", "int16", "float32", "float64"]),
    st.integers(1, 300),
    st.lists(st.tuples(st.integers(0, 10), st.integers(1, 9)), min_size=1, max_size=4),
)
def test_deinterleave_bands_matches_numpy_transpose(dtype, width, runs):
    bands = [band for first, count in runs for band in range(first, first + count)]
    source = np.random.default_rng(0).uniform(0, 255, (3, width + 2, max(bands) + 1)).astype(dtype)[:, 1:-1]
    target = np.zeros((len(bands), 3, width + 1), dtype)
    deinterleave_bands(source, bands, target[..., :-1])
    np.testing.assert_array_equal(target[..., :-1], source.transpose(2, 0, 1)[bands])
    assert not target[..., -1].any()


@pytest.mark.parametrize(
    "layout", [{}, {"tiled": True}, {"endianness": "big"}, {"driver": "ENVI", "interleave": "bip"}], ids=str
)
def test_direct_io_reads_large_pixel_interleaved_files(tmp_path, layout):
    pixels = np.random.default_rng(0).integers(1, 9999, (7, 800, 777), np.uint16)
    path = write_raster(tmp_path / "scene.img", pixels, **layout)
    (scene,) = find_scenes([path], SceneOptions())
    for bands in range(7), [6, 1, 2, 3, 4]:
        with scene.open(bands) as read_block:
            for window in Window(0, 0, 777, 800), Window(250, 301, 11, 499):
                np.testing.assert_array_equal(read_block(window).pixels, pixels[bands, *window.toslices()])
