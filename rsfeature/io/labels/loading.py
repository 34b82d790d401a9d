"""Loading of label files, arrays and data frames into `Labels`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rsfeature.errors import RsfeatureError, format_option
from rsfeature.formatting import format_names
from rsfeature.io.labels import label_files
from rsfeature.io.labels.collection import Labels
from rsfeature.io.labels.raster_labels import LabelRaster, wrap_label_array
from rsfeature.legend import LegendEntry, MapClass
from rsfeature.options import LabelOptions, is_location
from rsfeature.storage.encodings import TextEncodingError
from rsfeature.storage.input_files import get_file_name, has_file, open_local_copy, resolve_sibling
from rsfeature.storage.urls import make_absolute, redact_credentials
lazy from rsfeature.io.labels.class_field import assign_classes
lazy from rsfeature.io.labels.csv_labels import read_class_names, wrap_dataframe
lazy from rsfeature.io.labels.feature_table import FeatureTable
lazy from rsfeature.io.labels.vector_labels import wrap_geodataframe

type LabelSource = LabelRaster | FeatureTable


def load_labels(sources: Any, options: LabelOptions, known_classes: Iterable[MapClass] = ()) -> Labels:
    """Open `sources`: one or a list of files, directories, globs, URLs, arrays and data frames.

    Class names that occur in `known_classes` take their ids from there.
    """
    sources = list(sources) if isinstance(sources, list | tuple) else [] if sources is None else [sources]
    objects = [source for source in sources if not is_location(source)]
    entries = [LegendEntry(map_class.id, map_class.name, map_class.color) for map_class in known_classes]
    if options.class_names:
        with open_local_copy(options.class_names) as path:
            entries += read_class_names(path, options.encoding)
    files = (make_absolute(str(options.class_names)),) if options.class_names else ()
    labels = Labels(options, (), (), tuple(entries), files)
    labels, sources_by_path = _open_files(labels, label_files.list_label_files(filter(is_location, sources)))
    wrapped = [
        _wrap_object(item, index + 1 if objects[1:] else None, options) for index, item in enumerate(objects)
    ]
    opened = (source for file_sources in sources_by_path.values() for source in file_sources)
    names = [
        *(source.name for source in wrapped),
        *(Path(redact_credentials(path)).name for path in sources_by_path),
    ]
    return _add_sources(labels, dict.fromkeys([*wrapped, *opened], frozenset()), names)


def add_scene_labels(labels: Labels, locations_by_scene: Mapping[str, Sequence[str]]) -> Labels:
    """Add label files that apply only to single scenes. `locations_by_scene` is keyed by scene name."""
    scene_names: dict[str, frozenset[str]] = defaultdict(frozenset)
    for scene_name, locations in locations_by_scene.items():
        for path in label_files.list_label_files(locations).keys() - set(labels.files):
            scene_names[path] |= {scene_name}
    if not scene_names:
        return labels
    files = label_files.list_label_files(
        {item for locations in locations_by_scene.values() for item in locations}
    )
    labels, sources_by_path = _open_files(labels, {path: files[path] for path in sorted(scene_names)})
    sources = {source: scene_names[path] for path in sources_by_path for source in sources_by_path[path]}
    return _add_sources(labels, sources, [Path(redact_credentials(path)).name for path in sources_by_path])


def _wrap_object(source: Any, number: int | None, options: LabelOptions) -> LabelSource:
    """Wrap an array or a data frame. `number` distinguishes it in messages if there are several."""
    kind = "frame" if hasattr(source, "columns") else "array"
    name = f"Label {kind} {number}" if number else f"The label {kind}"
    if kind == "frame":
        is_geodataframe = getattr(source, "active_geometry_name", None) is not None
        return (wrap_geodataframe if is_geodataframe else wrap_dataframe)(source, name, options)
    if not hasattr(source, "ndim"):
        raise RsfeatureError(f"Labels are paths, arrays or data frames; got {type(source).__name__}.")
    return wrap_label_array(source, name)


def _open_files(
    labels: Labels, paths: Mapping[str, str | None]
) -> tuple[Labels, dict[str, list[LabelSource]]]:
    """Open the result of `list_label_files`. Return `labels` with their paths and legends, and their sources.

    A file that was only matched by a directory or a glob may be skipped, with a note.
    """
    labels = _add_class_name_files(labels, paths)
    sources: dict[str, list[LabelSource]] = {}
    for path in (path for path, match_name in paths.items() if not (match_name and path in labels.files)):
        content = label_files.open_label_file(path, labels.options)
        sources[path] = [content] if isinstance(content, LabelRaster) else list(content)
    if located := {path for path in sources if any(map(_is_located_input, sources[path]))}:
        skipped = [path for path in sources if paths[path] and path not in located]
        if names := format_names([str(paths[path]) for path in skipped]):
            note = f"Skipped label files that have no locations, or that rsfeature wrote: {names}."
            labels = replace(labels, loading_notes=(*labels.loading_notes, note))
        sources = {path: sources[path] for path in sources if path not in skipped}
    return replace(labels, files=(*labels.files, *sources)), sources


def _is_located_input(source: LabelSource) -> bool:
    """Return false for a table with no coordinates, and for rsfeature's own maps and layers of suspects."""
    if isinstance(source, LabelRaster):
        return not source.is_rsfeature_output
    return source.geometry is not None and "suggested_class" not in source.fields


def _add_class_name_files(labels: Labels, paths: Mapping[str, str | None]) -> Labels:
    """Add the legend in the CSV file beside each label raster, unless that file was given as labels."""
    entries, files, notes = labels.legend_entries, labels.files, labels.loading_notes
    for path in paths:
        if label_files.get_suffix(path) not in label_files.RASTER_SUFFIXES:
            continue
        sidecar = resolve_sibling(path, f"./{Path(get_file_name(path)).stem}.csv")
        if paths.get(sidecar, "not given") and has_file(sidecar):
            try:
                entries += tuple(read_class_names(sidecar, labels.options.encoding))
                files += (sidecar,)
            except TextEncodingError:
                raise
            except RsfeatureError as error:  # not fatal: the file was not requested, and may be unrelated
                if sidecar not in paths:
                    notes += (f"Ignored the class-name file next to the label raster. {error.message}",)
    return replace(labels, legend_entries=entries, files=files, loading_notes=notes)


def _add_sources(labels: Labels, sources: Mapping[LabelSource, frozenset[str]], names: list[str]) -> Labels:
    """Add `sources`, each with the names of its scenes; an empty set means all. `names` are for messages."""
    options = labels.options
    previous: list[LabelSource] = [*labels.rasters, *labels.tables]
    scene_names = dict.fromkeys(previous, frozenset[str]()) | dict(sources)
    rasters = {source: scenes for source, scenes in scene_names.items() if isinstance(source, LabelRaster)}
    tables = {
        source: scenes
        for source, scenes in scene_names.items()
        if not isinstance(source, LabelRaster) and len(source.fields)
    }
    if tables:
        tables = dict(zip(assign_classes(list(tables), options.class_field), tables.values(), strict=True))
    elif names and not rasters:
        cause = f"match {format_option('where', options.where)}" if options.where else "are in the labels"
        raise RsfeatureError(f"No features {cause}. Check {format_names(names)}.")
    elif rasters and (options.class_field or options.layer or options.where or options.buffer):
        raise RsfeatureError("--class-field, --layer, --where and --buffer are for vectors, not for rasters.")
    if not labels.legend_entries:
        _validate_compatible_class_ids(rasters, tables)
    restricted = {source: scenes for source, scenes in (rasters | tables).items() if scenes}
    return replace(labels, rasters=tuple(rasters), tables=tuple(tables), scene_names_by_source=restricted)


def _validate_compatible_class_ids(rasters: Iterable[LabelRaster], tables: Iterable[FeatureTable]) -> None:
    """Raise if the ids generated for class names in `tables` could collide with unnamed ids in `rasters`."""
    has_generated_ids = any(entry.id is None for table in tables for entry in table.entries)
    if has_generated_ids and not all(any(entry.name for entry in raster.entries) for raster in rasters):
        raise RsfeatureError(
            "The label rasters have class ids, and the vectors have class names. "
            "Pass --class-names to map the ids to the names."
        )
