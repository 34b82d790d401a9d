"""The commands that apply a model to scenes: classify and reduce."""

from typing import Any

from rsfeature import keywords
from rsfeature.cli import options
from rsfeature.cli.imports import speed_up_imports
from rsfeature.cli.options import Paths
from rsfeature.cli.output import print_plans, print_scene_results
from rsfeature.options import Settings
lazy from rsfeature.commands.dry_run import plan_prediction

_output_option = options.add_output_option(help="A .tif file, or a directory.")


@options.define_command("classify", keywords.ClassifyKeywords)
@options.model_argument
@options.scenes_argument
@_output_option
@options.dry_run_option
def classify_command(**arguments: Any) -> None:
    """Write a class map of each scene. A repeated command finishes only what is missing.

    \b
    Examples:
      rsfeature classify model.json scene.tif -o map.tif
      rsfeature classify model.json tiles/ -o maps --context --confidence
    """
    _predict_and_print("classes", **arguments)


@options.define_command("reduce", keywords.ReduceKeywords)
@options.model_argument
@options.scenes_argument
@_output_option
@options.dry_run_option
def reduce_command(**arguments: Any) -> None:
    """Compress each scene to k float32 bands. A repeated command finishes only what is missing.

    \b
    Examples:
      rsfeature reduce model.json scene.tif -o reduced.tif
      rsfeature reduce model.json tiles/ -o reduced --shard 0/4
    """
    _predict_and_print("reduced", **arguments)


def _predict_and_print(
    name: str, model: str, locations: Paths, output: str, dry_run: bool, as_json: bool, settings: Settings
) -> None:
    """Write the output `name`, which is "classes" or "reduced", for each scene, and print the results."""
    options.require_scenes(locations, settings)
    with speed_up_imports("jinja2", "scipy"):
        from rsfeature.commands.predict import predict_to_files

    if dry_run:
        print_plans(as_json, plan_prediction(model, locations, output, settings, name))
    else:
        print_scene_results(as_json, predict_to_files(model, locations, output, settings, name))
