import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import make_three_class_scene, read_raster, write_raster


@pytest.mark.skipif(platform.machine() != "x86_64", reason="requires an x86-64 CPU")
@pytest.mark.parametrize(
    ("cpu_name", "features"), [("haswell", "+avx,+avx2,+fma"), ("x86-64", "+sse2")], ids=["256", "128"]
)
def test_narrower_vectors_give_same_outputs(cli, model_file, tmp_path, cpu_name, features):
    pixels, _ = make_three_class_scene(37, 53, noise=700)
    pixels[1, ::5, ::7] = 0
    scene = write_raster(tmp_path / "a.tif", pixels, nodata=0)
    arguments = "classify", model_file, scene, "--context", "--confidence", "-o"
    cli(*arguments, tmp_path / "native")
    environment = os.environ | {"NUMBA_CPU_NAME": cpu_name, "NUMBA_CPU_FEATURES": features}
    subprocess.run(
        [sys.executable, "-m", "rsfeature", *arguments, tmp_path / "narrow"], env=environment, check=True
    )
    for name in "a_classes.tif", "a_confidence.tif":
        expected, actual = (read_raster(tmp_path / directory / name) for directory in ("native", "narrow"))
        np.testing.assert_allclose(actual, expected, atol=1e-4)
