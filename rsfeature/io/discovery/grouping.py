"""Group candidate files into scenes."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from datetime import datetime

from rsfeature.errors import RsfeatureError
from rsfeature.io.discovery.candidate_files import CandidateFile
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.raster.grid import Grid

type FileMetadata = dict[CandidateFile, RasterMetadata]
type FileTimestamps = Mapping[CandidateFile, datetime | None]


def group_items[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Group `items` by `key`, in order of first occurrence."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def filter_with_fallback(
    files: Collection[CandidateFile], predicate: Callable[[CandidateFile], object]
) -> list[CandidateFile]:
    """Return the `files` that are explicit or satisfy `predicate`, or all of them if there is none."""
    return [file for file in files if file.is_explicit or predicate(file)] or list(files)


def group_by_footprint[Item](grids: dict[Item, Grid], relative_tolerance: float = 0.0) -> list[list[Item]]:
    """Group the keys of `grids` by footprint.

    A spatial hash limits the comparisons to adjacent cells, so the time is linear in `len(grids)`.
    """
    georeferenced = (grid for grid in grids.values() if grid.has_transform)
    cell_size = max((grid.compute_edge_tolerance(relative_tolerance) for grid in georeferenced), default=1)
    cells = defaultdict[tuple[int, int], list[Item]](list)  # the first item of each group, by corner
    groups = defaultdict[Item, list[Item]](list)
    for item, grid in grids.items():
        x, y = (int(edge // cell_size) for edge in grid.bounds[2:])
        nearby = (first for i, j in itertools.product((-1, 0, 1), repeat=2) for first in cells[x + i, y + j])
        first = next((key for key in nearby if grid.has_same_footprint(grids[key], relative_tolerance)), item)
        if first is item:
            cells[x, y].append(item)
        groups[first].append(item)
    return list(groups.values())


def group_files(
    metadata: FileMetadata, timestamps: FileTimestamps, split_dates: bool
) -> list[list[CandidateFile]]:
    """List the files of each scene: one multiband file, or single-band files of one footprint and product.

    One single-band file for each of several `timestamps` is one scene, unless `split_dates`.
    """

    def is_complete_scene(file: CandidateFile) -> bool:
        return len(metadata[file].source_bands) > 1 or metadata[file].is_rsfeature_output

    files = list(metadata)
    multiband_files = [file for file in files if len(metadata[file].source_bands) > 1]
    # In a directory with multiband files, a single-band raster without a band id is ancillary.
    excluded = {file.directory for file in multiband_files}
    band_files = [file for file in files if file.is_explicit or file.band or file.directory not in excluded]
    grids = {file: metadata[file].grid for file in band_files if not is_complete_scene(file)}
    groups = [
        product for group in group_by_footprint(grids) for product in _split_products(group, timestamps)
    ]
    groups += [[file] for file in files if is_complete_scene(file) and len(metadata[file].source_bands) == 1]

    def is_acquisition(file: CandidateFile) -> bool:
        """Return whether `file` is one date of a series, which may accompany multiband scenes."""
        is_band = file.band and not (file.name.layer and file.name.layer.encoding)
        return bool(split_dates and timestamps[file] and (is_band or not multiband_files))

    if multiband_scenes := multiband_files or [group[0] for group in groups if len(group) > 1]:
        for first, *others in groups:
            is_surplus = multiband_files or not (others or first.band)
            if first.is_explicit and is_surplus and not any(map(is_acquisition, (first, *others))):
                raise RsfeatureError(
                    f"The scenes mix multiband and single-band files ({multiband_scenes[0].stem} and "
                    f"{first.stem}). An unquoted glob after --labels or --mask passes its files as scenes: "
                    "quote it, or pass the directory."
                )
        # Keep a product that has only one band, so that an error names it and reports the missing bands.
        groups = [
            [first, *others]
            for first, *others in groups
            if others or first.is_explicit or (first.band and first.product_id) or is_acquisition(first)
        ]
    if split_dates:
        groups = [acquisition for group in groups for acquisition in _split_dates(group, timestamps)]
    return [[file] for file in multiband_files] + groups


def _split_products(files: list[CandidateFile], timestamps: FileTimestamps) -> Iterable[list[CandidateFile]]:
    """Split the band `files` of one footprint by product. One file per date is a single time series."""
    for group in _split_files(files, lambda file: (file.directory, file.product_id or timestamps[file])):
        prefixes = {(file.directory, file.prefix, file.date) for file in group}
        if not _has_repeated_band(group):
            yield group
        elif len(prefixes) == 1 and not group[0].product_id:
            yield from group_items(group, lambda file: file.suffix)  # or they would be copies of one band
        else:
            yield from _split_files(group, lambda file: (file.prefix, file.suffix))


def _split_dates(files: list[CandidateFile], timestamps: FileTimestamps) -> Iterable[list[CandidateFile]]:
    """Split the `files` of one scene by timestamp. An undated file in a series remains only if explicit."""
    if len({timestamps[file] for file in files} - {None}) < 2 and not all(map(timestamps.get, files)):
        yield files
        return
    for group in group_items(filter_with_fallback(files, timestamps.get), timestamps.get):
        products = group_items(
            group, lambda file: (file.directory, file.product_id or (file.prefix, file.suffix))
        )
        # Two sensors on one day have other bands. Two acquisitions of one sensor repeat them.
        is_separable = _has_repeated_band(group) or min(map(len, products)) > 1
        yield from products if is_separable else [group]


def _has_repeated_band(files: list[CandidateFile]) -> bool:
    bands = [file.band for file in files if file.band]
    return len(set(bands)) < len(bands)


def _split_files(files: list[CandidateFile], key: Callable[..., Hashable]) -> list[list[CandidateFile]]:
    """Group `files` by `key`, or return them as one group if all keys differ."""
    groups = group_items(files, key)
    return groups if len(groups) < len(files) else [files]
