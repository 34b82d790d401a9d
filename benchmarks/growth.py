"""Ten times the pixels, all labelled: 2500² against 7906², 12 bands (a tenth of each side for `sample`)"""

import rsfeature
from benchmarks.measure import RSFEATURE
from benchmarks.scenes import TILED, SceneGenerator


def generate_rows(benchmark):
    directory, output_directory = benchmark.directory, benchmark.output_directory
    generator = SceneGenerator(benchmark.create_rng())
    generator.train_model(6, directory)
    model, subset_labels, runs = directory / "model.json", directory / "subset_labels.tif", {}
    for side in benchmark.scale_side(2500), round(benchmark.scale_side(2500) * 10**0.5):
        labels = directory / f"labels{side}.tif"
        scene = generator.write_scene(directory / f"{side}.tif", side, labels, **TILED)
        subset = generator.write_scene(directory / "subset.tif", side // 10, subset_labels)
        class_map = rsfeature.classify(model, scene, directory / "maps")[0].outputs["classes"]
        cases = {
            "run": [scene, "-l", labels, "-o", output_directory],
            "train": [scene, "-l", labels, "-o", output_directory / "model.json"],
            "classify": [model, scene, "-o", output_directory],
            "classify --context --confidence": [model, scene, "-o", output_directory],
            "reduce": [model, scene, "-o", output_directory],
            "rank": [scene, "-l", labels],
            "sample": [subset, "-l", subset_labels, "-o", output_directory / "samples.csv"],
            "assess": [class_map, "-l", labels],
            "points": [class_map, "-o", output_directory / "points.csv"],
            "report": [model, scene, "-o", output_directory / "report.html"],
        }
        for case, arguments in cases.items():
            run = benchmark.time_command(RSFEATURE, *case.split(), *arguments, repeat_count=2)
            runs.setdefault(case, []).append(run)
    for case, (small, large) in runs.items():
        yield {
            "command": f"`{case}`",
            "small": small,
            "large": large,
            "ratio": large / small,
            "memory": f"{small.megabytes:.0f} to {large.megabytes:.0f} MB",
        }
