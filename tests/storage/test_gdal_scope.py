"""rsfeature must not change process-wide state. A subprocess runs this file, so that the import is tested."""

import ctypes
import importlib
import itertools
import json
import logging
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import rasterio
from rasterio.errors import NotGeoreferencedWarning

# Importing a dependency may change the state (threadpoolctl sets KMP_DUPLICATE_LIB_OK), so they come first.
DEPENDENCIES = "dask.array", "numba", "pandas", "pyogrio", "rioxarray", "scipy", "shapely", "threadpoolctl"
STEPS = "import", "train", "classify_array", "classify_lazily", "classify_to_cog", "fail"


def list_gdal_options(function_name):
    """Return the NULL-terminated list of a GDAL C function. rasterio only gets options by name."""
    function = getattr(ctypes.CDLL(rasterio._env.__file__), function_name)
    function.restype = ctypes.POINTER(ctypes.c_char_p)
    return sorted(map(bytes.decode, itertools.takewhile(bool, function() or ())))


def get_global_state():
    loggers = [logging.getLogger(name) for name in logging.root.manager.loggerDict if "rasterio" in name]
    return {
        "gdal_options": list_gdal_options("CPLGetConfigOptions"),
        "gdal_thread_options": list_gdal_options("CPLGetThreadLocalConfigOptions"),
        "gdal_cache_bytes": rasterio.env.get_gdal_config("GDAL_CACHEMAX"),
        "warning_filters": list(map(repr, warnings.filters)),
        "environment": dict(os.environ),
        "logger_filters": {logger.name: repr(logger.filters) for logger in loggers if logger.filters},
    }


def run_steps():
    """Use rsfeature in the working directory, and yield the name of every step after it finishes."""
    import rsfeature

    for name in rsfeature.__all__:
        getattr(rsfeature, name)  # resolves the lazy import
    yield "import"
    options = {"workers": 3, "block_size": 256}
    model = rsfeature.train("scene.tif", "labels.tif", k=2, workers=3)
    yield "train"
    model.classify(rsfeature.open_scene("scene.tif").values, **options)
    yield "classify_array"
    model.classify("scene.tif").compute(num_workers=3)
    yield "classify_lazily"
    rsfeature.classify(model, ["scene.tif", "copy.tif"], "maps", cog=True, confidence=True, **options)
    assert len(list(Path("maps").glob("*.tif"))) == 4
    yield "classify_to_cog"
    with pytest.raises(rsfeature.RsfeatureError, match=r"Cannot read .*damaged\.tif"):
        rsfeature.classify(model, "damaged.tif", "damaged_map.tif", **options)
    yield "fail"


def record_states():
    """Return the global state and the number of `NotGeoreferencedWarning`s so far, by step."""
    for name in DEPENDENCIES:
        importlib.import_module(name)
    categories = []
    warnings.showwarning = lambda message, category, *_: categories.append(category)
    warnings.simplefilter("always", NotGeoreferencedWarning)
    rasterio.env.set_gdal_config("GDAL_CACHEMAX", 123_000_000)
    rasterio.env.set_gdal_config("GDAL_NUM_THREADS", "2")  # an option that rsfeature also sets
    rasterio.open("scene.tif").close()  # the first call initialises GDAL, and must emit the warning
    return {
        step: get_global_state() | {"warning_count": categories.count(NotGeoreferencedWarning)}
        for step in itertools.chain(["initial"], run_steps())
    }


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    from tests.helpers import make_three_class_scene, write_raster

    directory = tmp_path_factory.mktemp("gdal_scope")
    pixels, labels = make_three_class_scene(1100, 1100)  # large enough to be split across threads
    labels[8:] = 0
    write_raster(directory / "scene.tif", pixels, crs=None, transform=None, compress="deflate", zlevel=1)
    write_raster(directory / "labels.tif", labels, crs=None, transform=None)
    # The header stays valid, so the error is raised while a block is being read.
    content = (directory / "scene.tif").read_bytes()
    (directory / "damaged.tif").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    (directory / "copy.tif").write_bytes(content)
    # This process has imported rsfeature, so its full environment could already contain a leaked variable.
    inherited_names = {"PATH", "HOME", "PYTHONPATH", "LD_LIBRARY_PATH", "NUMBA_CACHE_DIR"}
    environment = {name: os.environ[name] for name in inherited_names & os.environ.keys()}
    command = [sys.executable, __file__]
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_initial_state_contains_caller_settings(states):
    assert states["initial"]["gdal_cache_bytes"] == 123_000_000
    assert "GDAL_NUM_THREADS=2" in states["initial"]["gdal_options"]
    assert states["initial"]["warning_count"] == 1


@pytest.mark.parametrize("step", STEPS)
def test_step_preserves_global_state_and_emits_no_georeferencing_warning(states, step):
    assert states[step] == states["initial"]


if __name__ == "__main__":
    print(json.dumps(record_states()))
