"""Each command through each interface, with its speed-up over the peer: 5000² x 12, all labelled"""

import functools
import os

import dask
import rasterio
import xarray

import rsfeature
from benchmarks.measure import PEER_COMMAND, RSFEATURE, format_ratio, start_cluster, time_functions
from benchmarks.scenes import TILED, SceneGenerator

INTERFACES = "command line", "ndarray", "DataArray", "cluster"


def format_flags(options):
    """Convert the keywords in `options` to command-line arguments."""
    return [
        f"-k{value}" if name == "k" else f"--{name}" if value is True else f"--{name}={value}"
        for name, value in options.items()
    ]


def generate_rows(benchmark):
    directory, output_directory = benchmark.directory, benchmark.output_directory
    generator = SceneGenerator(benchmark.create_rng())
    model, *_ = generator.train_model(6, directory)
    model_path, labels_path = directory / "model.json", directory / "labels.tif"
    scene = generator.write_scene(directory / "scene.tif", benchmark.scale_side(5000), labels_path, **TILED)
    class_map = rsfeature.classify(model, scene, directory / "map.tif")[0].outputs["classes"]
    with rasterio.open(scene) as scene_raster, rasterio.open(labels_path) as labels_raster:
        pixels, labels = scene_raster.read(), labels_raster.read(1)
    cube = xarray.DataArray(pixels, dims=("band", "y", "x")).chunk(y=1024, x=1024)

    def time_peer(*arguments, repeat_count=1):
        return benchmark.time_command(*PEER_COMMAND, *arguments, repeat_count=repeat_count)

    def build_prediction_case(name, **options):
        method = getattr(model, name)
        arguments = [name, model_path, scene, *format_flags(options), "-o", output_directory]
        return arguments, lambda: method(pixels, **options), lambda: dask.compute(method(cube, **options))

    def build_training_case(name, *output, **options):
        function = functools.partial(getattr(rsfeature, name), labels=labels, **options)
        arguments = [name, scene, "-l", labels_path, *format_flags(options), *output]
        return arguments, lambda: function(pixels), lambda: function(cube)

    peer_arguments = scene, directory / "peers.npz", output_directory / "peer.tif"
    spectral = "Spectral Python", time_peer("spectral", *peer_arguments)
    moments = "NumPy moments", time_peer("moments", scene, labels_path)
    confusion = "NumPy confusion matrix", time_peer("confusion", class_map, labels_path, repeat_count=3)
    product = "NumPy product", time_peer("numpy", *peer_arguments)
    train_arguments = "train", "-o", output_directory / "model.json"
    cases = {
        "classify": (spectral, *build_prediction_case("classify")),
        "classify --confidence": (spectral, *build_prediction_case("classify", confidence=True)),
        "classify --reject": (spectral, *build_prediction_case("classify", reject=0.001)),
        "classify --context": (spectral, *build_prediction_case("classify", context=True)),
        "classify --cog": (spectral, build_prediction_case("classify", cog=True)[0]),
        "reduce": (product, *build_prediction_case("reduce")),
        "train -k 6 --regularize none": (
            moments,
            *build_training_case(*train_arguments, k=6, regularize="none"),
        ),
        "train": (moments, *build_training_case(*train_arguments)),
        "rank": (moments, *build_training_case("rank")),
        "assess": (confusion, ["assess", class_map, "-l", labels_path]),
        "report": (spectral, ["report", model_path, scene, "-o", output_directory / "report.html"]),
    }
    with start_cluster(len(os.sched_getaffinity(0))) as client:
        for case, ((peer, peer_run), arguments, *array_functions) in cases.items():
            timings = {"command line": benchmark.time_command(RSFEATURE, *arguments, repeat_count=2).seconds}
            if array_functions:
                timings["ndarray"], timings["DataArray"] = time_functions(*array_functions, repeat_count=2)
            if case != "report":
                cluster_command = RSFEATURE, *arguments, "--scheduler", client.scheduler.address
                timings["cluster"] = benchmark.time_command(*cluster_command, repeat_count=2).seconds
            row = {"command": f"`{case}`", "peer, file to file": f"{peer}, {peer_run}"}
            row |= dict.fromkeys(INTERFACES, "")
            for interface, seconds in timings.items():
                row[interface] = f"{seconds:.2f} s ({format_ratio(peer_run.seconds / seconds)})"
            yield row
