"""Other file layouts, as whole processes: (rsfeature - its start-up) / read baseline"""

import shutil

from benchmarks.measure import PEER_COMMAND, RSFEATURE, format_ratio
from benchmarks.real_scenes import RealSceneGenerator, write_scene_files
from benchmarks.scenes import DEFLATE, TILED, SceneGenerator

LZW = {"tiled": True, "compress": "lzw", "photometric": "minisblack"}
# The side in pixels, the band count, the dtype, and the keywords of `write_scene_files`.
LAYOUTS = {
    "tiled, with nodata": (8000, 12, "uint16", TILED | {"nodata": 65535}),
    "tiled float32": (6000, 12, "float32", TILED),
    "striped": (8000, 12, "uint16", {"interleave": "band"}),
    "striped, pixel-interleaved": (8000, 12, "uint16", {}),
    "striped deflate": (5000, 12, "int16", DEFLATE),
    "pixel-interleaved deflate": (5000, 12, "uint16", {"tiled": True} | DEFLATE),
    "4 bands of uint8, LZW": (9000, 4, "uint8", LZW),
    "250 bands, tiled": (2000, 250, "int16", TILED | {"blockxsize": 256, "blockysize": 256}),
    "ENVI BSQ": (8000, 12, "uint16", {"driver": "ENVI"}),
    "ENVI BIL, 250 bands": (2000, 250, "int16", {"driver": "ENVI", "interleave": "bil"}),
    "ENVI BIP": (6000, 12, "uint16", {"driver": "ENVI", "interleave": "bip"}),
    "a deflate file per band": (5000, 12, "uint16", {"band_suffix": ".tif"} | TILED | DEFLATE),
}


def generate_rows(benchmark):
    model_path, scene_directory = benchmark.directory / "model.json", benchmark.directory / "scene"
    for index, (layout, (full_side, band_count, dtype, profile)) in enumerate(LAYOUTS.items()):
        generator_type = RealSceneGenerator if "compress" in profile else SceneGenerator
        generator = generator_type(benchmark.create_rng(index), band_count, dtype=dtype)
        generator.train_model(min(6, band_count - 1), benchmark.directory)
        runs = []
        for side in 64, benchmark.scale_side(full_side):
            paths = write_scene_files(generator, scene_directory, side, **profile)
            command = RSFEATURE, "classify", model_path, *paths, "-o", benchmark.output_directory
            runs += benchmark.time_commands(command, [*PEER_COMMAND, "read", *paths])
            shutil.rmtree(scene_directory)
        startup_run, read_startup_run, run, read_run = runs
        loop_seconds = run.seconds - startup_run.seconds
        read_loop_seconds = read_run.seconds - read_startup_run.seconds
        yield {
            "layout": layout,
            "scene": f"{side}² x {band_count}",
            "rsfeature": run,
            "start-up": startup_run,
            "read baseline": read_run,
            "ratio": format_ratio(loop_seconds / read_run.seconds),
            "loop ratio": format_ratio(loop_seconds / read_loop_seconds),
            "memory": f"{run.megabytes:.0f} MB",
        }
