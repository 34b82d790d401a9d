import os

import numpy as np
import pytest
import rasterio.shutil
import scipy.io

from rsfeature import RsfeatureError
from tests.helpers import make_three_class_scene, write_raster
from tests.scenes import find_single_scene, read_block


@pytest.mark.parametrize("shape", [(40, 50), (300, 270)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.img", {}),
        ("a.img", {"COMPRESSED": "YES"}),
        ("a.img", {"USE_SPILL": "YES"}),
        ("a.pix", {}),
        ("a.pix", {"INTERLEAVING": "FILE"}),
        ("a.pix", {"INTERLEAVING": "TILED"}),
        ("a.pix", {"INTERLEAVING": "TILED", "COMPRESSION": "RLE"}),
        ("a.pix", {"INTERLEAVING": "TILED", "TILEVERSION": 1}),
    ],
    ids=str,
)
def test_truncated_erdas_and_pcidsk_never_give_wrong_pixels(tmp_path, name, options, shape):
    pixels, _ = make_three_class_scene(*shape)
    path, driver = tmp_path / name, "HFA" if name.endswith(".img") else "PCIDSK"
    source = write_raster(tmp_path / "source" / "a.tif", pixels)
    rasterio.shutil.copy(source, path, driver=driver, **options)
    np.testing.assert_array_equal(read_block(find_single_scene(path)).pixels, pixels)
    pixel_file = next((file for file in tmp_path.iterdir() if file.suffix in (".ige", ".002")), path)
    size = pixel_file.stat().st_size
    for fraction in 0.999, 0.99, 0.9, 0.6, 0.3:
        os.truncate(pixel_file, int(size * fraction))
        try:
            block = read_block(find_single_scene(path))
        except RsfeatureError:
            continue
        assert fraction > 0.6
        np.testing.assert_array_equal(block.pixels, pixels)


def test_hdf4_and_matlab_errors_name_format_and_conversion(tmp_path):
    scipy.io.savemat(tmp_path / "cube.mat", {"cube": np.ones((5, 6, 4))})
    with pytest.raises(RsfeatureError, match=r"cube\.mat is a MATLAB file.*loadmat"):
        find_single_scene(tmp_path / "cube.mat")
    (tmp_path / "granule.hdf").write_bytes(b"\x0e\x03\x13\x01" + bytes(1000))
    with pytest.raises(RsfeatureError, match=r"granule\.hdf is an HDF4 file.*gdal_translate"):
        find_single_scene(tmp_path / "granule.hdf")
