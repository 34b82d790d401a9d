"""`assess`: compare class maps, or a model, with reference data."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from rsfeature.assessment.areas import measure_class_areas
from rsfeature.assessment.assembly import build_assessment
from rsfeature.assessment.class_maps import merge_legends, open_class_maps
from rsfeature.assessment.class_matching import JointRecoding
from rsfeature.assessment.confusion import count_map_confusion, count_table_confusion
from rsfeature.assessment.result import Assessment
from rsfeature.errors import RsfeatureError, format_option
from rsfeature.io.discovery.inputs import ensure_list, list_input_files
from rsfeature.io.labels.collection import Labels
from rsfeature.io.labels.loading import load_labels
from rsfeature.io.labels.recoding import ClassRecoding
from rsfeature.legend import MapClass
from rsfeature.options import Location, Settings, is_location
from rsfeature.parallel.factory import open_runner
from rsfeature.storage.atomic import prepare_output_path
from rsfeature.storage.input_files import get_file_name
lazy from rsfeature.model.file import resolve_model
lazy from rsfeature.storage.csv_files import write_csv_table

log = logging.getLogger(__name__)


def assess_accuracy(maps: Any, labels: Any, output: Location | None, settings: Settings) -> Assessment:
    """Compare class maps, or a model's predictions for a table of spectra, with the reference `labels`."""
    is_probability_sample = settings.sampling.probability_sample
    inputs: list[Any] = [maps] if _is_model(maps) else ensure_list(maps)
    reference = load_labels(ensure_list(labels), settings.label)
    if not reference.rasters and not reference.tables:
        raise RsfeatureError("No reference was given. Name it with --labels.")
    has_model = any(map(_is_model, inputs))
    for name in "scale", "offset":
        if not has_model and (value := getattr(settings.scene, name)) is not None:
            raise RsfeatureError(f"{format_option(name, value)} is for spectra, not class maps. Remove it.")
    # In a map with no nodata tag, as in a label raster, 0 is nodata unless the reference has a class 0.
    default_nodata = math.nan if any(entry.id == 0 for entry in reference.entries) else 0
    class_maps = [] if has_model else open_class_maps(inputs, settings.scene, default_nodata)
    if output:
        files = [*list_input_files(class_map.scene for class_map in class_maps), *reference.files]
        prepare_output_path(output, [*filter(is_location, inputs), *files], settings.run.overwrite, [".csv"])

    if class_maps:
        legend = merge_legends(class_maps)
        with open_runner(settings.run) as runner:
            needs_ids = settings.label.recodes_classes and not all(item.classes for item in class_maps)
            mapped_ids = measure_class_areas(class_maps, runner).class_ids if needs_ids else []
            reference, recoding = _recode_reference(reference, legend, mapped_ids, is_probability_sample)
            counts = count_map_confusion(class_maps, reference, runner)
            if counts.excluded_counts["zero"]:  # a label raster's class 0 is known only once it is read
                class_maps = open_class_maps(inputs, settings.scene, math.nan)
                counts = count_map_confusion(class_maps, reference, runner)
            area_table = measure_class_areas(class_maps, runner) if is_probability_sample else None
        result = build_assessment(counts, legend, reference, recoding, area_table)
    elif inputs[1:] or is_probability_sample or reference.rasters or not reference.tables[0].is_csv:
        raise RsfeatureError("A model is scored only on a table of spectra. For a scene, assess its map.")
    else:
        model = resolve_model(inputs[0])
        reference, recoding = _recode_reference(reference, model.classes, (), is_probability_sample)
        counts = count_table_confusion(model, reference, settings)
        result = build_assessment(counts, model.classes, reference, recoding)
    for note in result.notes:
        log.info(note)
    if output:
        write_csv_table(result.to_frame(), output)
    return result


def _is_model(value: Any) -> bool:
    return get_file_name(value).lower().endswith(".json") if is_location(value) else hasattr(value, "matrix")


def _recode_reference(
    reference: Labels, legend: Sequence[MapClass], mapped_ids: Iterable[int], is_probability_sample: bool
) -> tuple[Labels, JointRecoding]:
    """Resolve --merge and --exclude-classes. `mapped_ids` are those of the maps that `legend` may lack."""
    if not reference.options.recodes_classes:
        return reference, JointRecoding(ClassRecoding(), ClassRecoding())
    joint = JointRecoding.from_classes(reference, legend, {*mapped_ids, *(item.id for item in legend)})
    # In a probability sample, the points of an excluded class still count towards the size of their stratum.
    recoding = replace(joint.reference, excluded_ids=()) if is_probability_sample else joint.reference
    return replace(reference, recoding=recoding), joint
