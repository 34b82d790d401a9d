"""Start-up, against a script that imports Numba, rasterio and Dask's threads and calls a cached kernel"""

import sys

from benchmarks.measure import RSFEATURE
from benchmarks.scenes import SceneGenerator

BASELINE_SCRIPT = """
import dask.threaded, numba, numpy, rasterio

@numba.njit(cache=True)
def get_first_value(values):
    return values[0]

get_first_value(numpy.zeros(1))
"""


def generate_rows(benchmark):
    generator, directory = SceneGenerator(benchmark.create_rng()), benchmark.directory
    generator.train_model(6, directory)
    script = directory / "baseline.py"
    script.write_text(BASELINE_SCRIPT)
    scene = generator.write_scene(directory / "tiny.tif", 64)
    command = RSFEATURE, "classify", directory / "model.json", scene, "-o", benchmark.output_directory
    baseline_run, cached_run = benchmark.time_commands([sys.executable, script], command, repeat_count=9)
    empty_cache = {"NUMBA_CACHE_DIR": str(directory / "empty_cache")}
    runs = {
        "`--help`": benchmark.time_command(RSFEATURE, "--help"),
        "a tiny scene": cached_run,
        "a tiny scene, empty kernel cache": benchmark.time_command(*command, repeat_count=1, **empty_cache),
    }
    for case, run in runs.items():
        yield {"case": case, "rsfeature": run, "baseline script": baseline_run, "ratio": run / baseline_run}
