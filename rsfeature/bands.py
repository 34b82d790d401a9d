"""Format-independent band metadata, band selection, and the matching of a model's bands to a scene's."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rsfeature.errors import RsfeatureError
from rsfeature.products.lookup import NUMBERED_KEY_PATTERN, list_band_aliases, list_plausible_sensors
from rsfeature.products.schema import Sensor, build_band_key
from rsfeature.products.sensors import SENSORS

# Relative tolerances in wavelength. The near-infrared bands of Landsat 7 and 8 are 3.6% apart.
_SAME_CHANNEL_TOLERANCE = 0.005
_EQUIVALENT_BAND_TOLERANCE = 0.05
_WAVELENGTH_RANGE_PATTERN = r"(\d*\.?\d+)\s*(?:[nuµ]m)?(?:\s*[-–]\s*(\d*\.?\d+))?\s*([nuµ])m"

DIGITAL_NUMBERS = "digital numbers"
UNCORRECTED_REFLECTANCE = "reflectance without sun correction"
# Why a Landsat Level-1 product is in these units.
_UNIT_CAUSES = {
    DIGITAL_NUMBERS: "has no MTL file with coefficients beside its bands",
    UNCORRECTED_REFLECTANCE: "has no positive SUN_ELEVATION in its MTL file, as at night",
}

type Selection = str | Iterable[int | str]  # terms in one string, or terms and zero-based indices


@dataclass(frozen=True)
class Band:
    """The metadata of one band. A band without any is identified by its index alone."""

    name: str | None = None
    wavelength: float | None = None  # nanometres
    sensor: str | None = None
    date: int | None = None  # one-based index among the dates of a stack
    auxiliary: bool = False  # a mask, or a product's thermal, panchromatic, cirrus or ancillary band
    units: str | None = None  # of the measurements, if they were derived from the product

    @property
    def key(self) -> str | None:
        """The normalised name, which is equal for B04, b4, B04_10m and SR_B4."""
        return build_band_key(self.name) if self.name else None


def format_band(bands: Sequence[Band], index: int) -> str:
    """Format `bands[index]` for a message or a table: its one-based number, name and date."""
    band = bands[index]
    # Strip the redundant number from a name such as "band 3 (429 nm)".
    name = re.sub(rf"(?i)^band.?{index + 1}\b ?(?:\((.*)\)$)?", r"\1", band.name or "")
    details = ", ".join(filter(None, [name, f"date {band.date}" if band.date else ""]))
    return f"band {index + 1}" + (f" ({details})" if details else "")


def format_bands(bands: Sequence[Band], indices: Sequence[int], max_count: int = 13) -> str:
    """Format the `bands` at `indices` for a message, as ranges of numbers above `max_count` bands."""
    if len(indices) <= max_count:
        return ", ".join(format_band(bands, index) for index in indices)
    runs = np.split(np.add(indices, 1), np.flatnonzero(np.diff(indices) != 1) + 1)
    return "bands " + ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def select_bands(
    bands: Sequence[Band], requested: Selection | None, excluded: Selection | None, default: Iterable[int]
) -> tuple[int, ...]:
    """Return the ascending indices of the `requested` bands, or else of `default`, without `excluded`."""
    indices = set(default) if requested is None else _parse_selection(requested, bands)
    if excluded is not None:
        indices -= _parse_selection(excluded, bands)
    if not indices:
        raise RsfeatureError("No band is selected. Change --bands or --exclude-bands.")
    return tuple(sorted(indices))


def _parse_selection(selection: Selection, bands: Sequence[Band]) -> set[int]:
    indices: set[int] = set()
    for term in re.split("[,;]", selection) if isinstance(selection, str) else selection:
        if isinstance(term, str) and not term.strip():
            continue
        matches = _parse_term(term.strip(), bands) if isinstance(term, str) else [term]
        if not matches or matches[0] < 0 or matches[-1] >= len(bands):
            named = [index for index, band in enumerate(bands) if band.name]
            raise RsfeatureError(
                f"No band matches '{term}'. Pass numbers from 1 to {len(bands)}, names, or wavelengths "
                "such as 1340-1460nm" + (f"; the scene has {format_bands(bands, named)}." if named else ".")
            )
        indices.update(map(int, matches))
    return indices


def _parse_term(term: str, bands: Sequence[Band]) -> Sequence[int]:
    """Return the indices that `term` selects: a band number, a name, a wavelength, or a range of these."""
    if match := re.fullmatch(r"(\d+)(?:\s*[-–]\s*(\d+))?", term):
        return range(int(match[1]) - 1, int(match[2] or match[1]))
    key = Band(term).key
    if indices := [index for index, band in enumerate(bands) if band.key == key]:
        return indices
    if indices := [index for index, band in enumerate(bands) if key in _list_alias_keys(band)]:
        return indices
    if match := re.fullmatch(_WAVELENGTH_RANGE_PATTERN, term.lower()):
        nanometres_per_unit = 1 if match[3] == "n" else 1000
        low, high = float(match[1]) * nanometres_per_unit, float(match[2] or match[1]) * nanometres_per_unit
        wavelengths = np.array([band.wavelength or np.inf for band in bands])
        distances = np.maximum(np.maximum(low - wavelengths, wavelengths - high), 0)
        max_distance = 0 if match[2] else min(distances.min(), _EQUIVALENT_BAND_TOLERANCE * low)
        return np.flatnonzero(distances <= max_distance).tolist()
    endpoints = [_parse_term(part.strip(), bands) for part in term.split("-")] if term.count("-") == 1 else []
    if not (endpoints and all(endpoints)):
        return []
    return [index for first, last in zip(*endpoints, strict=False) for index in range(first, last + 1)]


def _list_alias_keys(band: Band) -> list[str]:
    """List the keys of the other names that the sensor of `band` and its products have for it."""
    sensor = next((sensor for sensor in SENSORS if sensor.name == band.sensor), None)
    return list_band_aliases(sensor, band.key or "") if sensor else []


def match_bands(
    training_bands: Sequence[Band], used: Sequence[int], scene_bands: Sequence[Band], scene_name: str
) -> list[int]:
    """Return the index in `scene_bands` of every band of `training_bands` whose index is in `used`.

    Bands are matched by metadata. Matching by position is the fallback, unless the metadata contradicts it.
    """
    if tuple(training_bands) == tuple(scene_bands):
        return list(used)
    indices = _find_matches(training_bands, used, scene_bands, scene_name)
    pairs = [(training_bands[i], scene_bands[j]) for i, j in zip(used, indices, strict=True)]
    if shared := [i for i, pair in zip(used, pairs, strict=True) if _is_matched_by_number(*pair)]:
        _validate_numbering(training_bands, used, scene_bands, scene_name, shared)
    for training_band, scene_band in pairs:
        _validate_units(training_band.units, scene_band.units, scene_name)
    return indices


def select_shared_bands(
    bands: Sequence[Band], used: Iterable[int], band_lists: Iterable[Sequence[Band]]
) -> list[int]:
    """Return the indices `used` of `bands`, without those that the sensor of one of `band_lists` lacks.

    Landsat 7 has no coastal band, for example. A band that a scene lacks, but its sensor has, is kept.
    """
    names = {band.sensor for other_bands in band_lists for band in other_bands}
    sensors = [sensor for sensor in SENSORS if sensor.name in names]

    def has_equivalent(band: Band, sensor: Sensor) -> bool:
        ratios = [layer.wavelength / (band.wavelength or 1) for layer in sensor.bands if layer.wavelength]
        return bool((np.abs(np.log(ratios)) <= _EQUIVALENT_BAND_TOLERANCE).any())

    return [
        index
        for index in used
        if all(
            bands[index].sensor in (None, sensor.name) or has_equivalent(bands[index], sensor)
            for sensor in sensors
        )
    ]


def _is_matched_by_number(first: Band, second: Band) -> bool:
    """Return whether only a number such as B5, whose meaning depends on the sensor, joins two bands."""
    is_identified = (first.sensor and first.sensor == second.sensor) or (
        first.wavelength and second.wavelength
    )
    return not is_identified and first.key == second.key and bool(_collect_numbered_keys([first], True))


def _collect_numbered_keys(bands: Iterable[Band], include_auxiliary: bool = False) -> set[str]:
    keys = (band.key or "" for band in bands if include_auxiliary or not band.auxiliary)
    return set(filter(NUMBERED_KEY_PATTERN.fullmatch, keys))


def _validate_numbering(
    training_bands: Sequence[Band],
    used: Sequence[int],
    scene_bands: Sequence[Band],
    scene_name: str,
    shared: list[int],
) -> None:
    """Raise if the numbers of the `shared` training bands may mean other bands in the scene.

    They are trusted if the scene has exactly the training or the used numbers, or if no two sensors fit.
    """
    training_keys, scene_keys = map(_collect_numbered_keys, (training_bands, scene_bands))
    used_keys = _collect_numbered_keys((training_bands[index] for index in used), True)
    known = [{band.sensor for band in bands if band.sensor} for bands in (training_bands, scene_bands)]
    candidates = [
        names or {sensor.name for sensor in list_plausible_sensors(keys)}
        for names, keys in zip(known, (training_keys, scene_keys), strict=True)
    ]
    # TM with its thermal band and OLI's reflectance are both B1 to B7. Longer sets are unique.
    all_keys = [_collect_numbered_keys(bands, True) for bands in (training_bands, scene_bands)]
    is_same_product = all_keys[0] == all_keys[1] and len(all_keys[0]) > 8
    if (is_same_product or scene_keys in (training_keys, used_keys)) and not all(known):
        return
    if all(candidates) and len(candidates[0] | candidates[1]) > 1:
        training_sensor, scene_sensor = (
            " and ".join(sorted(names)) or "an unknown sensor" for names in known
        )
        raise RsfeatureError(
            f"{scene_name} is of {scene_sensor} and the model of {training_sensor}, with other band "
            f"numbers, so {format_bands(training_bands, shared, 3)} may be at other wavelengths. Name the "
            "sensor in both file names (LT05, LC08, S2). If it is the same, select the training bands with "
            "--bands."
        )


def _validate_units(training_units: str | None, scene_units: str | None, scene_name: str) -> None:
    """Raise if both units are known and differ."""
    if training_units and scene_units and training_units != scene_units:
        causes = {"it": _UNIT_CAUSES.get(scene_units), "the training scene": _UNIT_CAUSES.get(training_units)}
        cause = "".join(f": {subject} {text}" for subject, text in causes.items() if text)
        raise RsfeatureError(
            f"{scene_name} is in {scene_units}, but the model was trained on {training_units}{cause}. "
            "Use products in the same units, or convert with --scale and --offset."
        )


def _find_matches(
    training_bands: Sequence[Band], used: Sequence[int], scene_bands: Sequence[Band], scene_name: str
) -> list[int]:
    date_counts = training_bands[-1].date, scene_bands[-1].date
    if date_counts[0] != date_counts[1] and (all(date_counts) or len(training_bands) != len(scene_bands)):
        raise RsfeatureError(
            f"{scene_name} has {date_counts[1] or 1} date(s), but the model was trained on "
            f"{date_counts[0] or 1}. Pass the same number of dates, and use --stack as in training."
        )
    is_same, is_different = _compare_bands(training_bands, scene_bands)
    matches = {index: int(is_same[index].argmax()) for index in used if is_same[index].sum() == 1}
    if len(set(matches.values())) == len(used):
        return list(matches.values())

    pairs = _pair_by_position(training_bands, scene_bands)
    if all(i in pairs and not is_different[i, pairs[i]] and matches.get(i) in (None, pairs[i]) for i in used):
        return [pairs[index] for index in used]
    unmatched = [index for index in used if index not in matches]
    if unmatched and (matches or is_different[unmatched].any()):
        raise RsfeatureError(
            f"{scene_name} lacks {format_bands(training_bands, unmatched)}, which the model needs. "
            "Pass a scene with the training bands, or retrain with --exclude-bands."
        )
    raise RsfeatureError(
        f"{scene_name} has {len(scene_bands)} bands, but the model was trained on {len(training_bands)}, and "
        "their metadata does not identify them. Pass the same bands, in the same order."
    )


def _pair_by_position(training_bands: Sequence[Band], scene_bands: Sequence[Band]) -> dict[int, int]:
    """Map training to scene indices in order, if the counts are equal with or without auxiliary bands."""
    if len(training_bands) == len(scene_bands):
        return {index: index for index in range(len(training_bands))}
    keys = [index for index, band in enumerate(training_bands) if not band.auxiliary]
    values = [index for index, band in enumerate(scene_bands) if not band.auxiliary]
    return dict(zip(keys, values, strict=True)) if len(keys) == len(values) else {}


def _compare_bands(training_bands: Sequence[Band], scene_bands: Sequence[Band]) -> tuple[np.ndarray, ...]:
    """Return two (training, scene) masks: the pairs known to be the same band, and those known to differ."""
    band_lists = training_bands, scene_bands
    have_dates, same_date = _compare_values(*([band.date for band in bands] for bands in band_lists))
    _, same_sensor = _compare_values(*([band.sensor for band in bands] for bands in band_lists))
    keys = [[band.key for band in bands] for bands in band_lists]
    if Counter(keys[0]) != Counter(keys[1]):  # in a permutation, every key is distinctive
        keys = [_list_distinctive_keys(bands) for bands in band_lists]
    have_names, same_name = _compare_values(*keys)
    if len(prefixes := set(map(_find_common_prefix, band_lists))) == 2 and all(prefixes):
        have_names[:] = False  # the prefixes are scene ids, so different names do not imply different bands

    wavelengths = [np.array([band.wavelength for band in bands], float) for bands in band_lists]
    distances = np.abs(np.log(wavelengths[0][:, None] / wavelengths[1]))
    use_wavelength = ~np.isnan(distances) & ~(same_sensor & have_names)
    other_date = have_dates & ~same_date
    distances[np.isnan(distances) | other_date] = np.inf
    is_nearest = (distances == distances.min(axis=0)) & (distances == distances.min(axis=1, keepdims=True))

    same_wavelength = is_nearest & (distances <= _EQUIVALENT_BAND_TOLERANCE)
    is_same = np.where(use_wavelength, same_wavelength, same_name) & ~other_date
    is_close = is_same | (distances <= _SAME_CHANNEL_TOLERANCE)
    return is_same, np.where(use_wavelength, ~is_close, have_names & ~same_name) | other_date


def _compare_values(row_values: list, column_values: list) -> tuple[np.ndarray, np.ndarray]:
    """Return two (row, column) masks: both values are set, and both are set and equal."""
    rows, columns = np.array(row_values, object)[:, None], np.array(column_values, object)
    are_set = rows.astype(bool) & columns.astype(bool)
    return are_set, are_set & (rows == columns)


def _find_common_prefix(bands: Sequence[Band]) -> str | None:
    """Return the first word of the names of several `bands`, if all have the same one and more follows."""
    words = {re.sub(r"(?s)^([^\W_]+)[\W_].*|.*", r"\1", band.name or "").casefold() for band in bands}
    return words.pop() if len(words) == 1 and len(bands) > 1 else None


def _list_distinctive_keys(bands: Sequence[Band]) -> list[str | None]:
    """Return the keys of `bands`; None for a duplicate, a position, or a name with a date or scene id."""
    key_counts = Counter((band.key, band.date) for band in bands)
    date_starts = {band.date: index for index, band in reversed(list(enumerate(bands)))}
    keys = []
    for index, band in enumerate(bands):
        position_pattern = rf"(?:band|layer|channel|gdalbandnumber)?0*{index - date_starts[band.date] + 1}"
        is_position = re.fullmatch(position_pattern, band.key or "")
        has_date = re.search(r"\d{6}|(?<!\d)(?:19|20)\d\d", band.name or "")
        keys.append(None if key_counts[band.key, band.date] > 1 or is_position or has_date else band.key)
    return keys
