"""COGs behind a server that waits 50 ms before each response, as whole processes"""

import datetime
import shutil
import sys
from pathlib import Path

import rsfeature
from benchmarks.measure import RSFEATURE
from benchmarks.real_scenes import RealSceneGenerator, write_band_files
from benchmarks.scenes import DEFLATE, TILED
from tests.range_server import serve_directory

LATENCY = 0.05
COG = {"driver": "COG", "predictor": "yes", "overviews": "none"} | DEFLATE
ODC_COMMAND = sys.executable, Path(__file__).with_name("odc_peer.py")
ODC_THREAD_COUNTS = 4, 16, 64
# The side in pixels, the number of dates, and the number of bands, each in a file.
CASES = {"ten COGs": (5120, 1, 10), "30 dates of ten COGs": (1536, 30, 10)}


def write_series(generator, directory, side, date_count):
    """Write a COG for each date and band, and labels.tif for the first date. Return the paths of the COGs."""
    directory.mkdir()
    paths, scene = [], directory / "multiband.tif"
    for index in range(date_count):
        generator.write_scene(scene, side, None if index else directory / "labels.tif", **TILED)
        date = datetime.date(2022, 1, 5) + datetime.timedelta(12 * index)
        paths += write_band_files(scene, f"scene_{date}_band{{:02}}.tif", **COG)
    return paths


def generate_rows(benchmark):
    directory, model_path = benchmark.directory / "served", benchmark.directory / "model.json"
    for case, (side, date_count, band_count) in CASES.items():
        generator, side = RealSceneGenerator(benchmark.create_rng(), band_count), benchmark.scale_side(side)
        paths = write_series(generator, directory, side, date_count)
        stack = date_count > 1
        rsfeature.train(paths, directory / "labels.tif", k=6, subclasses=1, stack=stack).save(model_path)
        command = RSFEATURE, "classify", model_path, "-o", benchmark.output_directory, *["--stack"] * stack
        with serve_directory(directory, LATENCY) as server:
            urls, environment = [f"{server.url}/{path.name}" for path in paths], {"no_proxy": "127.0.0.1"}
            local_run, run = benchmark.time_commands([*command, *paths], [*command, *urls], **environment)
            server.requests.clear()
            benchmark.time_command(*command, *urls, repeat_count=1, **environment)
            request_count, sent_bytes = len(server.requests), server.sent_bytes
            odc_commands = ([*ODC_COMMAND, count, band_count, paths[0], *urls] for count in ODC_THREAD_COUNTS)
            odc_runs = dict(
                zip(ODC_THREAD_COUNTS, benchmark.time_commands(*odc_commands, **environment), strict=True)
            )
        thread_count = min(odc_runs, key=lambda count: odc_runs[count].seconds)
        yield {
            "case": f"{case} of {side}²",
            "local": local_run,
            "remote": run,
            "memory": f"{run.megabytes:.0f} MB",
            "requests": request_count,
            "bytes fetched / stored": f"{sent_bytes / sum(path.stat().st_size for path in paths):.0%}",
            "odc-stac, loading only": f"{odc_runs[thread_count]} on {thread_count} threads",
        }
        shutil.rmtree(directory)
