"""`model.classify` on arrays: million pixels per second on one core"""

import functools
import math
import os
import pickle
import subprocess
import sys

import numpy as np
import xarray
from threadpoolctl import threadpool_limits

from benchmarks.measure import format_ratio, time_functions
from benchmarks.peers import build_block_function
from benchmarks.scenes import SceneGenerator, compute_peer_inputs

# band_count, k, class_count, dtype, nodata
CASES = [
    (4, 2, 2, "uint8", None),
    (4, 2, 4, "uint16", None),
    (7, 4, 6, "int16", -9999),
    (12, 6, 9, "uint16", None),
    (12, 6, 9, "uint16", 65535),
    (12, 6, 9, "float32", None),
    (12, 6, 9, "float64", None),
    (12, 12, 9, "int32", None),
    (60, 20, 30, "uint16", None),
    (200, 10, 16, "uint16", None),
    (250, 3, 2, "float32", None),
    (250, 30, 60, "int16", -9999),
]
_AVX2_ENVIRONMENT = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
_TIMING_SCRIPT = """
import pickle, sys, timeit
model, pixels, nodata = pickle.load(sys.stdin.buffer)
print(min(timeit.repeat(lambda: model.classify(pixels, nodata=nodata, workers=1), number=1, repeat=5)))
"""


def generate_rows(benchmark):
    for index, case in enumerate(CASES):
        yield measure_case(benchmark, index, *case)


def measure_case(benchmark, index, band_count, k, class_count, dtype, nodata):
    generator = SceneGenerator(benchmark.create_rng(index), band_count, class_count, dtype)
    model, *training_data = generator.train_model(k)
    side = benchmark.scale_side(min(int(np.sqrt(3e8 / band_count)), 5000))
    pixels, _ = generator.generate_pixels(side, side)
    # The peers are timed on a subset of the rows, and their times are scaled to the whole array.
    subset = np.ascontiguousarray(pixels[:, : 2**19 // side])
    peer_inputs = compute_peer_inputs(model, *training_data)
    peers = [build_block_function(peer, **peer_inputs) for peer in ("spectral", "sklearn")]
    sgemm_operand = np.ones((1500, 1500), "float32")
    with threadpool_limits(1):
        seconds, memory_seconds, sgemm_seconds, *peer_seconds = time_functions(
            lambda: model.classify(pixels, nodata=nodata, workers=1),
            pixels.view("uint8").max,
            lambda: sgemm_operand @ sgemm_operand,
            *(functools.partial(peer, subset) for peer in peers),
        )
    spectral_seconds, sklearn_seconds = np.array(peer_seconds) * pixels.size / subset.size
    multiply_add_count = side**2 * (band_count * k + class_count * k * (k + 3) / 2)
    arithmetic_seconds = sgemm_seconds / len(sgemm_operand) ** 3 * multiply_add_count
    avx2_output = subprocess.check_output(
        [sys.executable, "-c", _TIMING_SCRIPT],
        input=pickle.dumps((model, pixels, nodata)),
        env=os.environ | _AVX2_ENVIRONMENT,
    )
    chunk_side = min(1024, math.ceil(side / 4))
    cube = xarray.DataArray(pixels, dims=("band", "y", "x")).chunk(y=chunk_side, x=chunk_side)
    ndarray_seconds, dataarray_seconds = time_functions(
        lambda: model.classify(pixels, nodata=nodata), lambda: model.classify(cube, nodata=nodata).compute()
    )
    return {
        "bands, k, classes": f"{band_count}, {k}, {class_count}",
        "dtype": dtype + ", nodata" * (nodata is not None),
        "rate": f"{side**2 / seconds / 1e6:.4g}",
        "speed-up over Spectral Python": format_ratio(spectral_seconds / seconds),
        "speed-up over scikit-learn": format_ratio(sklearn_seconds / seconds),
        "share of roofline": f"{max(memory_seconds, arithmetic_seconds) / seconds:.0%}",
        "AVX2 only": f"{seconds / float(avx2_output):.0%}",
        "DataArray / ndarray time, all cores": format_ratio(dataarray_seconds / ndarray_seconds),
    }
