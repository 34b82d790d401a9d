"""The collection of all label sources, with one legend."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rasterio.crs import CRS
from rasterio.windows import Window

from rsfeature.errors import RsfeatureError, format_option
from rsfeature.formatting import format_names
from rsfeature.io.labels.aligned import AlignedLabels, AlignedLabelSource
from rsfeature.io.labels.raster_labels import LabelRaster
from rsfeature.io.labels.recoding import ClassRecoding, list_requested_ids, resolve_recoding
from rsfeature.legend import Legend, LegendEntry, MapClass
from rsfeature.options import LabelOptions
from rsfeature.raster import coordinates
from rsfeature.raster.grid import Grid
lazy from rsfeature.io.labels.csv_labels import join_spectra

if TYPE_CHECKING:  # a dataclass reads its annotations, which would resolve a lazy import
    from rsfeature.io.labels.csv_labels import SpectraTable
    from rsfeature.io.labels.feature_table import FeatureTable

_INFINITE_BOUNDS = np.array([-np.inf, -np.inf, np.inf, np.inf])


@dataclass(frozen=True, eq=False)
class Labels:
    """All label rasters and feature tables, with one set of class ids.

    A feature index counts the features of all `tables` in order.
    """

    options: LabelOptions
    rasters: tuple[LabelRaster, ...]
    tables: tuple[FeatureTable, ...]
    legend_entries: tuple[LegendEntry, ...]  # from a model or class-name files, not from the label sources
    files: tuple[str, ...]  # every file that was read
    loading_notes: tuple[str, ...] = ()
    # The sources that a scene list restricts to certain scenes, and the names of those scenes.
    scene_names_by_source: dict[LabelRaster | FeatureTable, frozenset[str]] = field(default_factory=dict)
    recoding: ClassRecoding = field(default_factory=ClassRecoding)  # set by `recode_classes`

    @cached_property
    def entries(self) -> list[LegendEntry]:
        """The classes that the legends and the fields declare, before any recoding."""
        sources: list[LabelRaster | FeatureTable] = [*self.tables, *self.rasters]
        return [*self.legend_entries, *(entry for source in sources for entry in source.entries)]

    @cached_property
    def _legend(self) -> Legend:
        return Legend(self.entries)

    def list_original_classes(self) -> tuple[MapClass, ...]:
        """List the classes of the tables, the named classes, and those of the rasters that options name."""
        entries = [entry for entry in self.entries if entry.name]
        entries += [entry for table in self.tables for entry in table.entries]
        class_ids, requested_ids = (
            set(map(self._legend.get_class_id, entries)),
            list_requested_ids(self.options),
        )
        for raster in self.rasters:
            if missing_ids := requested_ids - class_ids:
                class_ids |= raster.find_class_ids(missing_ids)
        return self._legend.describe_classes(class_ids)

    def recode_classes(self) -> Labels:
        """Apply --merge and --exclude-classes. Call this once all label files are added."""
        if self.recoding or not self.options.recodes_classes:
            return self
        classes = self.list_original_classes()
        recoding = resolve_recoding(self.options, classes, self._legend.ids_by_name_key)
        if not self.rasters and (recoding.recode_ids(self.feature_class_ids) < 0).all():
            raise RsfeatureError("--exclude-classes leaves no class. Exclude fewer.")
        return replace(
            self, recoding=recoding, loading_notes=(*self.loading_notes, *recoding.describe(classes))
        )

    @cached_property
    def _class_ids_by_table(self) -> list[np.ndarray]:
        get_id = self._legend.get_class_id
        return [
            self.recoding.recode_ids(np.array([*map(get_id, table.entries), -1]))[table.entry_indices]
            for table in self.tables
        ]

    @cached_property
    def feature_class_ids(self) -> np.ndarray:
        """The class id by feature index; -1 if the class is empty or excluded."""
        return np.concatenate([np.empty(0, int), *self._class_ids_by_table])

    def list_feature_names(self) -> list[str]:
        """List each feature's id in its vector file, or its line number in a CSV file, by feature index."""
        return [
            f"{table.name}:{feature_id}" if len(self.tables) > 1 else str(feature_id)
            for table in self.tables
            for feature_id in table.fields.index
        ]

    @property
    def notes(self) -> tuple[str, ...]:
        """Messages for the user about how the labels were read."""
        notes = list(self.loading_notes)
        for table in self.tables:
            if count := int(((ids := np.asarray(table.entry_indices)) < 0).sum()):
                notes.append(f"{table.name}: left out {count} of {len(ids)} features whose class is empty.")
        origins = dict.fromkeys(
            f"the field '{name}'" if (name := table.class_fields[0]) in table.fields else "the layer names"
            for table in self.tables
        )
        if origins:
            table_names = format_names([table.name for table in self.tables])
            notes.insert(0, f"The classes come from {' and '.join(origins)} of {table_names}.")
        return tuple(notes)

    def describe_classes(self, class_ids: Iterable[int]) -> tuple[MapClass, ...]:
        """Return the classes of `class_ids` by ascending id, with their names and colours."""
        if not self.recoding:
            return self._legend.describe_classes(class_ids)
        entries = (entry._replace(id=self._legend.get_class_id(entry)) for entry in self.entries)
        return self.recoding.recode_legend(entries).describe_classes(class_ids)

    def align_to_grid(self, grid: Grid, scene_name: str = "", area: Any = None) -> AlignedLabels:
        """Align the overlapping labels to `grid`. `scene_name` selects sources where location cannot.

        `area` is that of the scene, outside which no label is read.
        """
        parts = [self._align_sources(item, scene_name) for item in coordinates.list_equivalent_grids(grid)]
        notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
        return replace(
            parts[0], sources=[source for part in parts for source in part.sources], notes=notes, area=area
        )

    def _align_sources(self, grid: Grid, scene_name: str) -> AlignedLabels:
        sources: list[AlignedLabelSource] = []
        notes, rasters = [], self._find_overlapping_rasters(grid, scene_name)
        unlisted = [raster for raster in rasters if raster not in self.scene_names_by_source]
        unmatched = [raster for raster in unlisted if not (grid.has_transform and raster.grid.has_transform)]
        if len(unmatched) > 1:
            rasters = [raster for raster in rasters if raster not in unmatched]
            rasters += _match_rasters_by_name(unmatched, scene_name)
        for raster in rasters:
            source, raster_notes = replace(raster, recoding=self.recoding).align_to_grid(grid)
            if source.clip_to_window(Window(0, 0, grid.width, grid.height)):
                sources.append(source)
                notes += raster_notes
        offsets = itertools.accumulate(map(len, self._class_ids_by_table), initial=0)
        for table, class_ids, offset in zip(self.tables, self._class_ids_by_table, offsets, strict=False):
            if not self._is_for_scene(table, scene_name):
                continue
            if not table.geometry:
                raise RsfeatureError(
                    f"{table.name} has no coordinate columns (longitude and latitude, or x and y). "
                    "Add them, or give no scene if its rows are spectra."
                )
            if features := table.geometry.align_to_grid(grid, self.options.buffer, class_ids, offset):
                sources.append(features)
        return AlignedLabels(grid, sources, tuple(notes), unmatched[0].name if len(unmatched) == 1 else None)

    def _is_for_scene(self, source: LabelRaster | FeatureTable, scene_name: str) -> bool:
        return source not in self.scene_names_by_source or scene_name in self.scene_names_by_source[source]

    def _find_overlapping_rasters(self, grid: Grid, scene_name: str) -> list[LabelRaster]:
        overlapping = []
        for crs, (rasters, envelopes) in self._rasters_by_crs.items():
            # Compare in the rasters' CRS: the bounds of a global raster may be undefined in the scene's.
            bounds = coordinates.compute_footprint(grid, crs) if grid.has_transform else _INFINITE_BOUNDS
            overlapping += [rasters[index] for index in coordinates.find_overlapping(envelopes, bounds)]
        return [raster for raster in overlapping if self._is_for_scene(raster, scene_name)]

    @cached_property
    def _rasters_by_crs(self) -> dict[CRS | None, tuple[list[LabelRaster], np.ndarray]]:
        """The rasters of each CRS and their (raster, 4) bounds."""
        rasters, bounds = defaultdict(list), defaultdict(list)
        for raster in self.rasters:
            grid = raster.grid
            rasters[grid.crs].append(raster)
            bounds[grid.crs].append(grid.bounds if grid.has_transform else _INFINITE_BOUNDS)
        return {crs: (rasters[crs], np.array(bounds[crs])) for crs in rasters}

    def read_spectra(self) -> SpectraTable:
        """Join the labelled rows of CSV tables that contain band values."""
        if self.rasters or not self.tables or not all(table.is_csv for table in self.tables):
            raise RsfeatureError("No scene was given. Only a CSV file of labelled spectra needs none.")
        return join_spectra(self.tables, self.feature_class_ids)

    def build_no_overlap_error(self, grids: Sequence[Grid]) -> RsfeatureError:
        """Build the error for labels that select no pixel of `grids`. It states both extents."""
        geometries = [table.geometry for table in self.tables if table.geometry]
        label_boxes = [(np.array(raster.grid.bounds), raster.grid.crs) for raster in self.rasters]
        label_boxes += [(geometry.bounds, geometry.crs) for geometry in geometries]
        scene_boxes = [(np.array(grid.bounds), grid.crs) for grid in grids]
        buffer = f", and {format_option('buffer', self.options.buffer)}" if self.options.buffer else ""
        exclusions = ", and --exclude-classes" if self.recoding.excluded_ids else ""
        remedy = f"Check the files and their CRS{buffer}{exclusions}."
        if any(geometry.in_scene_crs for geometry in geometries):
            remedy = "Name the columns longitude and latitude if they are in degrees, or add a column crs."
        return RsfeatureError(
            f"The labels overlap no pixel of the imagery. They span {_format_extent(label_boxes)}, "
            f"and it spans {_format_extent(scene_boxes)}. {remedy}"
        )


def _format_extent(envelopes: list[tuple[np.ndarray, CRS | None]]) -> str:
    """Format the total extent of the (bounds, CRS) pairs that are in the first pair's CRS."""
    first_crs = envelopes[0][1]
    return coordinates.format_extent(np.array([box for box, crs in envelopes if crs == first_crs]), first_crs)


def _match_rasters_by_name(rasters: list[LabelRaster], scene_name: str) -> list[LabelRaster]:
    """Select the `rasters` whose file name equals `scene_name`, ignoring words such as "labels"."""

    def build_key(name: str) -> str:
        return re.sub(r"labels?|classes|truth|gt\b|mask|image|img|scene|[\W_]", "", name.lower())

    scene_key = build_key(scene_name)
    if matches := [raster for raster in rasters if build_key(Path(raster.name).stem) == scene_key]:
        return matches
    raise RsfeatureError(
        f"Cannot determine which label raster belongs to {scene_name or 'the scene'} without georeferencing. "
        "Name each raster after its scene, or pair them in a --scenes list."
    )
