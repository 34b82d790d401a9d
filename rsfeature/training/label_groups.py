"""A few pixels of each separately labelled group: a feature, a patch of a label raster, or a table row."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class LabelGroups:
    """A uniform, seeded sample of the valid pixels of each group, ordered by group."""

    ids: np.ndarray  # (group,) the feature index, or for a patch minus its field id
    class_ids: np.ndarray  # (group,)
    pixel_counts: np.ndarray  # (group,) all valid pixels
    sample_counts: np.ndarray  # (group,) those of them in `values`
    values: np.ndarray  # (pixel, used band) float32 measurements
    pixel_codes: np.ndarray  # (group,) the Morton code of one pixel, or a row index
    scene_names: tuple[str, ...] = ()  # by the scene index in `pixel_codes`
