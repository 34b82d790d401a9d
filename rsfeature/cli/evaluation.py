"""The commands that evaluate labels, maps and models: audit, assess, points, report and info."""

import shlex

import click

from rsfeature import keywords
from rsfeature.cli import options
from rsfeature.cli.imports import speed_up_imports
from rsfeature.cli.options import Paths
from rsfeature.cli.output import print_result
from rsfeature.formatting import format_table
from rsfeature.options import Settings
from rsfeature.storage.urls import redact_credentials
lazy from rsfeature.bands import format_band
lazy from rsfeature.model.file import read_model
lazy from rsfeature.model.fitted import FittedModel
lazy from rsfeature.model.summary import format_model, summarize_model
lazy from rsfeature.report.diagnostics import find_worst_pairs

MAX_LISTED_PAIRS = 10


@options.define_command("audit", keywords.SampleKeywords)
@options.scenes_argument
@options.labels_option
@options.add_output_option(required=False, metavar="SUSPECTS.gpkg|csv", help="Also write all the suspects.")
def audit_command(
    locations: Paths, labels: Paths, output: str | None, as_json: bool, settings: Settings
) -> None:
    """List the labels that are probably wrong, and suggest their classes.

    \b
    Examples:
      rsfeature audit scene.tif --labels fields.gpkg -o suspects.gpkg
      rsfeature audit --labels spectra.csv
    """
    options.require_labels(labels, settings)
    with speed_up_imports():
        from rsfeature.commands.audit import audit_labels

    audit = audit_labels(locations, labels, output, settings)
    print_result(as_json, audit.to_dict(), repr(audit))


@options.define_command("assess", keywords.AssessKeywords)
@options.maps_argument
@options.labels_option
@options.add_output_option(required=False, metavar="FILE.csv", help="Also write the figures as a table.")
def assess_command(maps: Paths, labels: Paths, output: str | None, as_json: bool, settings: Settings) -> None:
    """Measure the accuracy of maps against reference data.

    A model instead of the maps is scored on a table of labelled spectra.

    \b
    Examples:
      rsfeature assess results --labels reference.gpkg
      rsfeature assess map.tif --labels points.csv --probability-sample -o accuracy.csv
      rsfeature assess model.json --labels spectra.csv
    """
    if not labels:
        raise click.UsageError("Give the reference with --labels.")
    with speed_up_imports("jinja2"):
        from rsfeature.commands.assess import assess_accuracy

    assessment = assess_accuracy(maps, labels, output, settings)
    print_result(as_json, assessment.to_dict(), repr(assessment))


@options.define_command("points", keywords.PointKeywords)
@options.maps_argument
@options.add_output_option(metavar="POINTS.gpkg|csv", help="The file to write.")
def points_command(maps: Paths, output: str, as_json: bool, settings: Settings) -> None:
    """Draw random points from each class of a map, to label for `assess`.

    \b
    Example:
      rsfeature points results -o points.gpkg --count 600
    """
    with speed_up_imports():
        from rsfeature.commands.points import write_random_points

    classes = write_random_points(maps, output, settings)
    point_count = sum(map_class.pixels for map_class in classes)
    rows = [{"id": map_class.id, "name": map_class.name, "points": map_class.pixels} for map_class in classes]
    arguments = ["rsfeature", "assess", *maps]
    for name in "mask", "nodata":
        if (value := getattr(settings.scene, name)) not in ("auto", None):
            arguments += [f"--{name}", str(value)]
    lines = [
        f"Wrote {point_count:,} points to {output}:",
        *("{points:>8,}  {name} ({id})".format(**row) for row in rows),
        "Fill in 'class' with the true name or id of each, then run:",
        f"  {shlex.join(map(redact_credentials, [*arguments, '--labels', output, '--probability-sample']))}",
    ]
    print_result(as_json, {"output": output, "points": point_count, "classes": rows}, "\n".join(lines))


@options.define_command("report", keywords.ReportKeywords)
@options.model_argument
@click.argument("locations", metavar="[SCENE]...", nargs=-1, type=options.PATH)
@options.add_output_option(metavar="REPORT.html", help="The page to write.")
def report_command(model: str, locations: Paths, output: str, as_json: bool, settings: Settings) -> None:
    """Describe a model on one page, with its maps of any scenes given.

    \b
    Examples:
      rsfeature report model.json -o report.html
      rsfeature report model.json scene.tif -o report.html
    """
    with speed_up_imports():
        from rsfeature.commands.report import classify_and_write_report

    results = classify_and_write_report(model, locations, output, settings)
    failed = [result.scene.name for result in results if result.status == "failed"]
    print_result(as_json, {"output": output, "failed": failed}, f"Report: {output}")
    if failed:
        raise click.ClickException(f"The report omits {len(failed)} of {len(results)} scenes, which failed.")


@options.define_command("info")
@options.model_argument
def info_command(model: str, as_json: bool) -> None:
    """Describe a model: classes, bands, bound, and the least separable pairs of classes.

    \b
    Example:
      rsfeature info results/model.json
    """
    fitted = read_model(model, FittedModel)
    pairs = find_worst_pairs(fitted, len(fitted.classes) ** 2)
    records = [
        {"classes": [pair.first.id, pair.second.id], "jeffries_matusita": pair.distance} for pair in pairs
    ]
    rows = [(pair.first.name, pair.second.name, f"{pair.distance:.3f}") for pair in pairs[:MAX_LISTED_PAIRS]]
    bands = [format_band(fitted.bands, index).removeprefix("band ") for index in fitted.required_bands]
    sections = [
        format_model(fitted),
        format_table([("worst pairs", "", "Jeffries-Matusita (0 to 2)"), *rows]),
        click.wrap_text(f"Bands read: {', '.join(bands)}", 100),
        "\n".join(fitted.notes),
    ]
    print_result(as_json, summarize_model(fitted) | {"pairs": records}, "\n\n".join(filter(None, sections)))
