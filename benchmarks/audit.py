"""How often `audit` finds two polygons that were relabelled at random, and its time against that of `train`.

    RSFEATURE_TEST_DATA=DIR python -m benchmarks.audit [--draws N] [--seed N] [--no-timing]

The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd

import rsfeature
from benchmarks.measure import RSFEATURE, Benchmark
from benchmarks.polygons import write_hexagons
from benchmarks.scenes import TILED, SceneGenerator

# The scene, its polygons and their class field.
SCENES = {
    "Chiapas": (
        "chiapas_landsat7/LE70220491999322EDC01_stack.gtif",
        "chiapas_landsat7/training_data.shp",
        "class",
    ),
    "North Carolina": ("nc_landsat7/landsat_multiband.tif", "nc_landsat7/landsat96_polygons.shp", "label"),
    "Pará": ("para_landsat5/product", "para_landsat5/training.gpkg", "class"),
}
MIN_FOUND_SHARE, MAX_TIME_RATIO = 0.9, 2


def measure_detection(scene, labels_path, field, draw_count, rng):
    """Return the row of one scene, and for each relabelled polygon whether it is among the first four."""
    polygons = geopandas.read_file(labels_path)[[field, "geometry"]]
    with tempfile.TemporaryDirectory() as directory:
        rsfeature.sample(scene, polygons, Path(directory, "samples.csv"))
        candidates = pd.read_csv(Path(directory, "samples.csv"))["feature"].unique()  # those with a pixel
    is_found, is_suggested = [], []
    for _ in range(draw_count):
        relabelled, indices = polygons.copy(), rng.choice(np.sort(candidates), 2, replace=False)
        for index in indices:
            relabelled.loc[index, field] = rng.choice(sorted(set(polygons[field]) - {polygons[field][index]}))
        suspects = {int(item.feature): item for item in rsfeature.audit(scene, relabelled).suspects[:4]}
        is_found += [index in suspects for index in indices]
        is_suggested += [
            suspects[i].suggested_class.name == polygons[field][i] for i in indices if i in suspects
        ]
    clean_count = len(rsfeature.audit(scene, polygons).suspects)
    return [
        len(candidates),
        f"{np.mean(is_found):.1%}",
        f"{np.mean(is_suggested):.0%}",
        clean_count,
    ], is_found


def time_commands(seed):
    """Time `audit` and `train` on 10,000 polygons over 10980 x 10980 x 12, of which 100 are relabelled."""
    with tempfile.TemporaryDirectory() as directory:
        benchmark = Benchmark(Path(directory), seed, quick=False)
        generator, truth = SceneGenerator(benchmark.create_rng()), benchmark.directory / "labels.tif"
        scene = generator.write_scene(benchmark.directory / "scene.tif", 10980, truth, **TILED)
        polygons = geopandas.read_file(
            write_hexagons(generator.rng, truth, 10_000, scene.with_suffix(".gpkg"))
        )
        polygons.loc[:99, "class"] = generator.rng.permutation(polygons["class"][:100])
        polygons.to_file(labels := benchmark.directory / "relabelled.gpkg")
        return benchmark.time_commands(
            [
                RSFEATURE,
                "audit",
                scene,
                "--labels",
                labels,
                "-o",
                benchmark.output_directory / "suspects.gpkg",
            ],
            [RSFEATURE, "train", scene, "--labels", labels, "-o", benchmark.output_directory / "model.json"],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, default=20, help="for each scene (default: 20)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-timing", action="store_true")
    arguments, data = parser.parse_args(), Path(os.environ["RSFEATURE_TEST_DATA"])

    print("| Scene | Polygons | Among the first four | Of those, right suggestion | Suspects as published |")
    print("| --- " * 5 + "|")
    is_found, rng = [], np.random.default_rng(arguments.seed)
    for name, (scene, labels, field) in SCENES.items():
        row, scene_results = measure_detection(data / scene, data / labels, field, arguments.draws, rng)
        print("|", " | ".join(map(str, [name, *row])), "|", flush=True)
        is_found += scene_results
    print(f"| All | | {np.mean(is_found):.1%} | | |")
    is_met = np.mean(is_found) >= MIN_FOUND_SHARE
    if not arguments.no_timing:
        audit_run, train_run = time_commands(arguments.seed)
        print(f"\n10,000 polygons: audit {audit_run}, train {train_run}, ratio {audit_run / train_run}")
        is_met &= audit_run.seconds <= MAX_TIME_RATIO * train_run.seconds
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
