"""Many tiles, one large mosaic, and a cluster of single-threaded worker processes"""

import contextlib
import itertools
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import rasterio

import rsfeature
from benchmarks.measure import RSFEATURE, format_ratio, start_cluster, time_functions
from benchmarks.scenes import TILED, SceneGenerator, write_mosaic_vrt


def link_copies(tile, copy_count):
    """Create a directory of `copy_count` hard links to `tile`."""
    directory = tile.with_name(f"{tile.stem}{copy_count}")
    directory.mkdir()
    for index in range(copy_count):
        os.link(tile, directory / f"{index:04}.tif")
    return directory


def read_all_blocks(path):
    with rasterio.open(path) as tile:
        for _, window in tile.block_windows():
            tile.read(window=window)


def read_peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def generate_rows(benchmark):
    for case, result in measure_cases(benchmark):
        yield {"case": case, "result": result}


def measure_cases(benchmark):
    generator, directory = SceneGenerator(benchmark.create_rng()), benchmark.directory
    model, *_ = generator.train_model(6, directory)
    command = RSFEATURE, "classify", directory / "model.json", "-o", benchmark.output_directory

    tile = generator.write_scene(directory / "small.tif", 256, compress="deflate", tiled=True)
    tile_count = 200 if benchmark.quick else 2000
    batches = [link_copies(tile, copy_count) for copy_count in (tile_count // 10, tile_count)]
    small, large = (benchmark.time_command(*command, batch, repeat_count=2) for batch in batches)
    yield (
        f"{tile_count} tiles of 256², against {tile_count // 10}",
        f"{large} against {small}: {large / small}; {large.megabytes:.0f} MB against {small.megabytes:.0f}",
    )

    side = benchmark.scale_side(5000)
    mosaic = write_mosaic_vrt(generator.write_scene(directory / "part.tif", side, **TILED), 10)
    run = benchmark.time_command(*command, mosaic, repeat_count=1)
    yield f"a VRT of {10 * side}² x 12, threads", f"{run}, {run.megabytes:.0f} MB"
    with start_cluster(2) as client:
        address = client.scheduler.address
        run = benchmark.time_command(*command, mosaic, "--scheduler", address, repeat_count=1)
        worker_megabytes = max(client.run(read_peak_megabytes).values())
    yield "the same, two workers", f"{run}; client {run.megabytes:.0f} MB, workers {worker_megabytes:.0f} MB"

    side = benchmark.scale_side(1500)
    tile = generator.write_scene(directory / "deflate.tif", side, compress="deflate", **TILED)
    speedup, read_speedup = measure_second_worker_speedups(benchmark, model, link_copies(tile, 32))
    yield (
        "speed-up from a second worker, on deflate tiles",
        f"{format_ratio(speedup)}; read baseline {format_ratio(read_speedup)}: {speedup / read_speedup:.0%}",
    )

    with start_cluster(2) as client:  # The scheduler is a thread of this process.
        start = client.run_on_scheduler(time.thread_time)
        benchmark.time_command(*command, batches[1], "--scheduler", client.scheduler.address, repeat_count=1)
        scheduler_seconds = client.run_on_scheduler(time.thread_time) - start
    yield "scheduler CPU time per task", f"{scheduler_seconds / tile_count * 1e3:.2f} ms"


def measure_second_worker_speedups(benchmark, model, tile_directory):
    """Return the speed-ups of `classify` and the read baseline, from interleaved runs on 1 and 2 workers."""
    outputs = (benchmark.directory / f"maps{index}" for index in itertools.count())

    def build_cluster_run(client):
        address = client.scheduler.address
        return lambda: rsfeature.classify(model, tile_directory, next(outputs), scheduler=address)

    def build_read_run(pool):
        return lambda: list(pool.map(read_all_blocks, tile_directory.iterdir()))

    with contextlib.ExitStack() as stack:
        clusters = (start_cluster(worker_count) for worker_count in (1, 2))
        runs = [build_cluster_run(stack.enter_context(cluster)) for cluster in clusters]
        pools = (ProcessPoolExecutor(worker_count, get_context("spawn")) for worker_count in (1, 2))
        runs += [build_read_run(stack.enter_context(pool)) for pool in pools]
        seconds = np.array(time_functions(*runs, repeat_count=4))
    return seconds[::2] / seconds[1::2]
