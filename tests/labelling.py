"""Helpers that write label files, and extract and inspect training sets."""

import warnings

import numpy as np
import pandas as pd
import pyogrio
import shapely

from rsfeature.commands.train import read_training_set
from rsfeature.options import Settings
from tests.helpers import CRS, TRANSFORM


def to_map_coordinates(geometry, transform=TRANSFORM):
    """Convert `geometry` from (column, row) to map coordinates."""
    return shapely.transform(geometry, lambda points: np.column_stack(transform @ points.T))


def make_field(left, top, width, height, transform=TRANSFORM):
    """Return a rectangle of pixels as a polygon in map coordinates."""
    return to_map_coordinates(shapely.box(left, top, left + width, top + height), transform)


def make_three_fields(transform=TRANSFORM):
    """Return one field of 6 x 20 pixels in each stripe of `make_three_class_scene`."""
    return [make_field(left, 4, 6, 20, transform) for left in (2, 13, 24)]


def write_vectors(path, geometries, fields, crs=CRS, **options):
    columns = [pd.Series(values).to_numpy() for values in fields.values()]
    types = {geometry.geom_type for geometry in geometries if geometry is not None}
    geometry_type = types.pop() if len(types) == 1 else "Unknown"
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # pyogrio warns if `crs` is None
        wkb = shapely.to_wkb(np.array(geometries, object))
        pyogrio.raw.write(path, wkb, columns, list(fields), geometry_type=geometry_type, crs=crs, **options)
    return path


def extract_labels(scene, labels, patches=False, **options):
    return read_training_set(scene, labels, Settings.from_keywords(**options), patches)


def get_pixel_counts(training_set):
    return {map_class.id: map_class.pixels for map_class in training_set.classes}


def get_class_names(training_set):
    return {map_class.id: map_class.name for map_class in training_set.classes}


def join_notes(training_set):
    return " ".join(training_set.notes)


def compute_fingerprint(training_set):
    """Return a value that is equal for two training sets only if their classes, bands and arrays are."""
    parts = training_set.samples, *training_set.patches, *training_set.moments.values()
    buffers = [np.asarray(value).tobytes() for part in parts for value in vars(part).values()]
    return training_set.classes, training_set.used, list(training_set.moments), buffers
