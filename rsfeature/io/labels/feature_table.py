"""The features of one vector layer or CSV file, with their attributes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rsfeature.errors import RsfeatureError
from rsfeature.legend import LegendEntry

if TYPE_CHECKING:  # a dataclass reads its annotations, which would import Shapely for a table of spectra
    from rsfeature.io.labels.geometry import FeatureGeometry


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """One vector layer, CSV file, sheet or data frame. `assign_classes` sets the last three attributes."""

    name: str  # for messages
    layer_name: str  # or the file's stem; it is the class name if there is no class field
    fields: pd.DataFrame  # with lower-case column names, indexed by feature id or line number
    geometry: FeatureGeometry | None  # None for a CSV file with no coordinates
    is_csv: bool = False  # true for a CSV file, a sheet or a DataFrame, whose columns may be bands
    non_class_fields: tuple[str, ...] = ()  # the format's own fields, which are never detected as the class
    entries: tuple[LegendEntry, ...] = ()  # one per class
    entry_indices: np.ndarray | None = None  # (feature,) indices into `entries`; -1 for an empty value
    class_fields: tuple[str, ...] = ()  # the fields that `entries` were read from, the class field first


def select_layers(layers: list[str], requested: str | None, file_name: str) -> list[str]:
    """Return the one of `layers` that is named `requested` or, if that is None, all."""
    selected = [layer for layer in layers if (requested or layer).lower() == layer.lower()]
    if layers and not selected:
        raise RsfeatureError(f"{file_name} has no layer '{requested}', only: {', '.join(layers)}.")
    return selected
