"""Sentinel-2 products as a file per band, and a file of one strip, as whole processes"""

import shutil

from benchmarks.measure import PEER_COMMAND, RSFEATURE
from benchmarks.real_scenes import RealSceneGenerator, write_scene_files
from benchmarks.scenes import DEFLATE

PIXEL_RATIOS = 6, 1, 1, 1, 2, 2, 2, 1, 2, 6, 2, 2  # of the Level-2A bands
JPEG2000 = {"band_suffix": ".jp2", "quality": 100, "reversible": True}


def build_tile_profile(sides_by_ratio):
    sides = dict.fromkeys(("blockxsize", "blockysize"), sides_by_ratio.get)
    return {"pixel_ratios": PIXEL_RATIOS, **sides}


COG = {"band_suffix": ".tif", "tiled": True, "predictor": 2} | DEFLATE
# The side in pixels, the band count, and the keywords of `write_scene_files`.
PRODUCTS = {
    "deflate, at 10, 20 and 60 m": (10980, 12, COG | build_tile_profile({1: 1024, 2: 512, 6: 256})),
    "JPEG2000, at 10, 20 and 60 m": (10980, 12, JPEG2000 | build_tile_profile({1: 1024, 2: 640, 6: 192})),
    "JPEG2000, all at 10 m": (10980, 12, JPEG2000),
    "one deflate strip": (7000, 6, {"compress": "deflate", "blockysize": 7000}),
}


def generate_rows(benchmark):
    model_path, scene_directory = benchmark.directory / "model.json", benchmark.directory / "scene"
    for product, (side, band_count, profile) in PRODUCTS.items():
        generator, side = RealSceneGenerator(benchmark.create_rng(), band_count), benchmark.scale_side(side)
        generator.train_model(min(6, band_count - 1), benchmark.directory)
        paths = write_scene_files(generator, scene_directory, side, **profile)
        command = RSFEATURE, "classify", model_path, *paths, "-o", benchmark.output_directory
        run, read_run = benchmark.time_commands(command, [*PEER_COMMAND, "read", *paths], repeat_count=2)
        shutil.rmtree(scene_directory)
        yield {
            "layout": product,
            "scene": f"{side}² x {band_count}",
            "rsfeature": run,
            "memory": f"{run.megabytes:.0f} MB",
            "read baseline": read_run,
            "ratio": run / read_run,
        }
