"""The commands that read labelled scenes: run, train, rank and sample."""

from dataclasses import asdict

import click

from rsfeature import keywords
from rsfeature.cli import options
from rsfeature.cli.imports import speed_up_imports
from rsfeature.cli.options import Paths
from rsfeature.cli.output import print_plans, print_result, print_scene_results
from rsfeature.formatting import format_table
from rsfeature.options import Settings
lazy from rsfeature.commands.dry_run import plan_training
lazy from rsfeature.model.summary import format_model, summarize_model
lazy from rsfeature.storage.atomic import resolve_output_path


@options.define_command("run", keywords.RunKeywords)
@options.scenes_argument
@options.labels_option
@options.add_output_option(metavar="DIR", help="The directory for all results.")
@options.dry_run_option
def run_command(
    locations: Paths, labels: Paths, output: str, dry_run: bool, as_json: bool, settings: Settings
) -> None:
    """Train, then classify: a model, a map of each scene and a report.

    \b
    Examples:
      rsfeature run scene.tif --labels fields.gpkg -o results
      rsfeature run may/ july/ --stack --labels points.csv --context -o results
    """
    options.require_labels(labels, settings)
    options.require_scenes(locations, settings)
    if dry_run:
        return print_plans(as_json, plan_training(locations, labels, output, settings))
    with speed_up_imports():
        from rsfeature.commands.run import train_and_classify

    command_line = click.get_current_context().meta["command line"]
    model, results = train_and_classify(locations, labels, output, settings, command_line)
    text = f"{format_model(model)}\n\nReport: {resolve_output_path(output) / 'report.html'}\n"
    return print_scene_results(as_json, results, summarize_model(model), text)


@options.define_command("train", keywords.TrainFileKeywords)
@options.scenes_argument
@options.labels_option
@options.add_output_option(metavar="MODEL.json", help="The model file.")
@options.dry_run_option
def train_command(
    locations: Paths, labels: Paths, output: str, dry_run: bool, as_json: bool, settings: Settings
) -> None:
    """Fit a model to labelled scenes, or to a table of spectra.

    \b
    Examples:
      rsfeature train scene.tif --labels fields.gpkg -o model.json
      rsfeature train images/ --labels labels/ -k 6 --subclasses 1 -o model.json
      rsfeature train --labels spectra.csv -o model.json
    """
    options.require_labels(labels, settings)
    if dry_run:
        return print_plans(as_json, plan_training(locations, labels, None, settings))
    with speed_up_imports():
        from rsfeature.commands.train import train_and_save_model

    model = train_and_save_model(locations, labels, output, settings)
    return print_result(as_json, summarize_model(model), format_model(model))


@options.define_command("rank", keywords.RankKeywords, count="-k")
@options.scenes_argument
@options.labels_option
@options.add_output_option(required=False, metavar="RANKING.csv", help="Also write the table to a file.")
@options.dry_run_option
def rank_command(
    locations: Paths, labels: Paths, output: str | None, dry_run: bool, as_json: bool, settings: Settings
) -> None:
    """List the original bands by how much each adds to the separation of the classes.

    A band's score is the criterion for that band together with all those above it. Jeffries-Matusita and
    transformed divergence rise towards 2; the pair error and the bound fall towards 0.

    \b
    Example:
      rsfeature rank scene.tif --labels fields.gpkg --count 10 -o ranking.csv
    """
    options.require_labels(labels, settings)
    if dry_run:
        return print_plans(as_json, plan_training(locations, labels, None, settings))
    with speed_up_imports():
        from rsfeature.commands.rank import rank_bands

    ranking = rank_bands(locations, labels, output, settings)
    columns = ranking.to_dict()
    payload = {"bands": columns["band"], "scores": ranking.scores, "names": columns["name"]}
    cells = [
        [ranking.criterion if name == "score" else name]
        + [f"{value:.6g}" if isinstance(value, float) else str(value or "") for value in values]
        for name, values in columns.items()
        if any(value is not None for value in values)
    ]
    text = format_table(list(zip(*cells, strict=True)))
    return print_result(as_json, payload | {"criterion": ranking.criterion}, text)


@options.define_command("sample", keywords.SampleKeywords)
@options.scenes_argument
@options.labels_option
@options.add_output_option(metavar="SAMPLES.csv", help="The table to write.")
@click.option("--model", type=options.PATH, metavar="MODEL.json", help="Write this model's reduced bands.")
@options.dry_run_option
def sample_command(
    locations: Paths,
    labels: Paths,
    output: str,
    model: str | None,
    dry_run: bool,
    as_json: bool,
    settings: Settings,
) -> None:
    """Export the labelled spectra, with class, feature and coordinates.

    \b
    Example:
      rsfeature sample scene.tif --labels fields.gpkg -o samples.csv
    """
    options.require_labels(labels, settings)
    if dry_run:
        return print_plans(as_json, plan_training(locations, labels, None, settings))
    with speed_up_imports():
        from rsfeature.commands.sample import export_samples

    classes = export_samples(locations, labels, output, model, settings)
    row_count = sum(map_class.pixels for map_class in classes)
    payload = {"output": output, "rows": row_count, "classes": list(map(asdict, classes))}
    text = f"Wrote {row_count:,} pixels of {len(classes)} classes to {output}."
    return print_result(as_json, payload, text)
