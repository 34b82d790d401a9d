"""`points`: draw a stratified random sample of class maps, for the analyst to label."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import shapely
from rasterio.crs import CRS

from rsfeature.assessment.areas import measure_class_areas
from rsfeature.assessment.class_maps import merge_legends, open_class_maps
from rsfeature.assessment.sampling_design import MAX_POINTS, allocate_points, distribute_points, locate_points
from rsfeature.errors import RsfeatureError, format_option
from rsfeature.io.discovery.inputs import ensure_list, list_input_files
from rsfeature.io.writers.vectors import write_geopackage
from rsfeature.legend import Legend, LegendEntry, MapClass
from rsfeature.options import Location, Settings, validate_option
from rsfeature.parallel.factory import open_runner
from rsfeature.raster.coordinates import reproject_points
from rsfeature.storage.atomic import prepare_output_path, resolve_output_path
from rsfeature.storage.csv_files import write_csv_table


def write_random_points(maps: Any, output: Location, settings: Settings) -> tuple[MapClass, ...]:
    """Write random pixel centres, and return the classes with their point counts.

    The file is shuffled and omits the map's class, so that labelling is blind.
    """
    design, path = settings.sampling, resolve_output_path(output)
    class_maps = open_class_maps(ensure_list(maps), settings.scene)
    writers = {".gpkg": _write_geopackage, ".csv": _write_csv}
    validate_option("output", str(output), path.suffix.lower() in writers, "a .gpkg or .csv file")
    prepare_output_path(path, list_input_files(item.scene for item in class_maps), settings.run.overwrite)
    legend = Legend(LegendEntry(item.id, item.name, item.color) for item in merge_legends(class_maps))
    rng = np.random.default_rng(design.seed)
    crs = class_maps[0].grid.crs if class_maps[0].grid.has_transform else None
    with open_runner(settings.run) as runner:
        table = measure_class_areas(class_maps, runner)
        if not table.class_ids:
            raise RsfeatureError("The maps have no classified pixel. Check them and their nodata value.")
        totals = allocate_points(table, design.per_class, design.count or 0)
        if totals.sum() > MAX_POINTS:
            name = "count" if (design.count or 0) > MAX_POINTS else "per_class"
            option = format_option(name, getattr(design, name))
            raise RsfeatureError(f"{option} exceeds the limit of {MAX_POINTS:,} points in all. Lower it.")
        ranks: dict[int, dict[int, np.ndarray]] = defaultdict(dict)  # by window index and class id
        for class_index, class_id in enumerate(table.class_ids):
            pixel_counts, areas = table.pixel_counts[:, class_index], table.areas[:, class_index]
            point_counts = distribute_points(totals[class_index], pixel_counts, areas, rng)
            for index in np.flatnonzero(point_counts).tolist():
                ranks[index][class_id] = rng.choice(pixel_counts[index], point_counts[index], replace=False)
        tasks = [(table.map_windows[index], ranks[index], crs) for index in sorted(ranks)]
        points = rng.permutation(np.concatenate(runner.map(locate_points, tasks, "Drawing points")))
    writers[path.suffix.lower()](points, crs, path)
    classes = legend.describe_classes(table.class_ids)
    return tuple(replace(item, pixels=int(total)) for item, total in zip(classes, totals, strict=True))


def _write_csv(points: np.ndarray, crs: CRS | None, path: Location) -> None:
    names = "x", "y"
    if crs and (crs.is_projected or crs.is_geographic):
        names, points = ("longitude", "latitude"), reproject_points(points, crs, CRS.from_epsg(4326)).round(8)
    columns = {"point_id": np.arange(len(points)) + 1, **dict(zip(names, points.T, strict=True)), "class": ""}
    write_csv_table(pd.DataFrame(columns), path)


def _write_geopackage(points: np.ndarray, crs: CRS | None, path: Location) -> None:
    fields = {"point_id": np.arange(len(points)) + 1, "class": np.full(len(points), None)}
    write_geopackage(path, "points", shapely.points(points), fields, crs)
