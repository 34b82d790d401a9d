"""`audit`: rank the labels that are probably wrong, and write them as a layer."""

import logging
from typing import Any

from rsfeature.assessment.audit import Audit, audit_training_set
from rsfeature.commands.train import open_training_inputs
from rsfeature.errors import RsfeatureError
from rsfeature.extraction.plan import ExtractionPlan
from rsfeature.extraction.training_set import collect_labels, extract_from_plan, extract_training_set
from rsfeature.options import Location, Settings
from rsfeature.parallel.factory import open_runner
lazy from rsfeature.assessment.suspect_geometries import build_suspect_geometries
lazy from rsfeature.io.writers.vectors import write_geopackage
lazy from rsfeature.storage.csv_files import write_csv_table

log = logging.getLogger(__name__)


def audit_labels(inputs: Any, labels: Any, output: Location | None, settings: Settings) -> Audit:
    """Find the suspects among `labels`, and write them to any `output`, a GeoPackage or a CSV file."""
    suffix = ".csv" if str(output).lower().endswith(".csv") else ".gpkg"
    scenes, labels = open_training_inputs(inputs, labels, settings, output, suffix)
    labels = collect_labels(scenes, labels)
    with open_runner(settings.run) as runner:
        if plan := ExtractionPlan.from_labels(scenes, labels, runner) if scenes else None:
            data = extract_from_plan(plan, labels, runner, settings, patches=False, groups=True)
        else:
            data = extract_training_set(scenes, labels, runner, settings, patches=False, groups=True)
        if len(data.classes) < 2:
            raise RsfeatureError(
                f"Only class {data.classes[0].title} has pixels. Label at least two classes."
            )
        audit = audit_training_set(data, labels)
        if output is not None and suffix == ".csv":
            write_csv_table(audit.to_frame(), output)
        elif output is not None:
            geometries, crs = build_suspect_geometries(audit.suspects, labels, plan, runner)
            fields = {name: column.to_numpy() for name, column in audit.to_frame().items()}
            write_geopackage(output, "suspects", geometries, fields, crs)
    for note in (*data.notes, *audit.notes):
        if "held-out" not in note.lower():  # nothing is cross-validated
            log.info(note)
    return audit
