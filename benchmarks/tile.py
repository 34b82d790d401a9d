"""A whole tile, file to file: 10980 x 10980 x 12 uint16, k = 6, 9 classes"""

import shutil

import rasterio

from benchmarks.measure import PEER_COMMAND, RSFEATURE
from benchmarks.real_scenes import RealSceneGenerator, write_scene_files
from benchmarks.scenes import TILED

COMPRESSED = TILED | {"predictor": 2, "num_threads": "all_cpus"}
PROFILES = {
    "uncompressed": TILED,
    "uncompressed, pixel-interleaved": {"tiled": True},
    "deflate": COMPRESSED | {"compress": "deflate"},
    "LZW": COMPRESSED | {"compress": "lzw"},
    "ZSTD": COMPRESSED | {"compress": "zstd"},
}


def read_map(path):
    with rasterio.open(path) as raster:
        return raster.read(1)


def generate_rows(benchmark):
    generator, directory = RealSceneGenerator(benchmark.create_rng()), benchmark.directory
    generator.train_model(6, directory)
    output = benchmark.output_directory / "map.tif"
    for layout, profile in PROFILES.items():
        (scene,) = write_scene_files(generator, directory / "scene", benchmark.scale_side(10980), **profile)
        command = RSFEATURE, "classify", directory / "model.json", scene, "-o", output
        peer_arguments = scene, directory / "peers.npz", output
        sklearn_run = benchmark.time_command(*PEER_COMMAND, "sklearn", *peer_arguments, repeat_count=1)
        read_run, run, spectral_run = benchmark.time_commands(
            [*PEER_COMMAND, "read", scene],
            command,
            [*PEER_COMMAND, "spectral", *peer_arguments],
            repeat_count=5,
        )
        expected = read_map(output)
        benchmark.time_command(*command, repeat_count=1)
        shutil.rmtree(scene.parent)
        yield {
            "tiled GeoTIFF": layout,
            "rsfeature": run,
            "memory": f"{run.megabytes:.0f} MB",
            "speed-up over Spectral Python": spectral_run / run,
            "speed-up over scikit-learn QDA": sklearn_run / run,
            "ratio to read baseline": run / read_run,
            "equal pixels": f"{(read_map(output) == expected).mean():.5%}",
        }
