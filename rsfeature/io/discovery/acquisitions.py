"""Read the headers of candidate files, and join them into acquisitions: one footprint at one time."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.discovery.band_files import apply_product_metadata, join_band_files
from rsfeature.io.discovery.candidate_files import CandidateFile
from rsfeature.io.discovery.grouping import FileMetadata, group_by_footprint, group_files
from rsfeature.io.discovery.naming import find_common_name, get_directory_name
from rsfeature.io.discovery.selection import ImagerySelector, describe_skipped_files, exclude_outputs
from rsfeature.io.discovery.timestamps import find_directory_timestamps, find_timestamp, remove_timestamps
from rsfeature.io.sources.direct.file_reader import prefetch_headers
from rsfeature.io.sources.gdal_metadata import RasterMetadata, read_raster_metadata
from rsfeature.raster.grid import Grid
from rsfeature.raster.masks import ALPHA, Mask
from rsfeature.raster.scene import UnreadableScene
from rsfeature.storage.urls import redact_credentials

# The footprint of one Landsat path and row shifts by a few per cent between dates.
FOOTPRINT_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class Acquisition:
    """One or more files with their joined metadata, or with the error from reading them."""

    files: Sequence[CandidateFile]
    metadata: RasterMetadata | UnreadableScene
    grid: Grid | None  # None if no header is readable
    timestamp: datetime | None

    @property
    def path(self) -> str:
        """The path of the first file, without credentials."""
        return redact_credentials(self.files[0].path)


def catch_scene_error[*Args, Result](
    scene_name: str, function: Callable[[*Args], Result], *args: *Args
) -> Result | UnreadableScene:
    """Return `function(*args)`, or an `UnreadableScene` if that raises `RsfeatureError`."""
    try:
        return function(*args)
    except RsfeatureError as error:
        return UnreadableScene(scene_name, error.message)


def format_paths(acquisitions: Sequence[Acquisition]) -> str:
    """List the first file of the first few `acquisitions` for a message."""
    return format_names([acquisition.path for acquisition in acquisitions], 3)


def group_acquisitions(acquisitions: Collection[Acquisition]) -> list[list[Acquisition]]:
    """Group those of `acquisitions` that have a grid by footprint."""
    return group_by_footprint({item: item.grid for item in acquisitions if item.grid}, FOOTPRINT_TOLERANCE)


def read_headers(
    files: Collection[CandidateFile], listed_timestamps: Mapping[str, datetime]
) -> dict[CandidateFile, Acquisition]:
    """Read each of `files` as an acquisition of its own.

    The timestamp comes from `listed_timestamps`, by path; else the file name, the tags, or a directory name.
    """
    headers = {}
    for file in prefetch_headers(files, lambda file: file.path):
        metadata = catch_scene_error(file.stem, read_raster_metadata, file.path)
        grid, day = (metadata.grid, metadata.date) if isinstance(metadata, RasterMetadata) else (None, None)
        timestamp = listed_timestamps.get(file.path) or find_timestamp(file.stem, day)
        headers[file] = Acquisition([file], metadata, grid, timestamp)
    timestamps = {
        file: timestamp
        for file, timestamp in find_directory_timestamps(files).items()
        if not headers[file].grid
    }
    for footprint in group_acquisitions(headers.values()):
        found = find_directory_timestamps([header.files[0] for header in footprint])
        if len({header.timestamp or found.get(header.files[0]) for header in footprint} - {None}) > 1:
            timestamps |= found
    return {
        file: replace(header, timestamp=header.timestamp or timestamps.get(file))
        for file, header in headers.items()
    }


def join_headers(headers: Mapping[CandidateFile, Acquisition], split_dates: bool) -> Iterator[Acquisition]:
    """Join the band files among `headers`. Unless `split_dates`, one file per date is one scene."""
    rasters = {
        file: _separate_alpha_band(header.metadata)
        for file, header in headers.items()
        if isinstance(header.metadata, RasterMetadata)
    }
    unreadable = {file: header for file, header in headers.items() if file not in rasters}
    rasters = exclude_outputs(rasters)
    timestamps = {file: headers[file].timestamp for file in rasters}
    selector = ImagerySelector(rasters, timestamps)
    groups = group_files({file: rasters[file] for file in selector.select_files()}, timestamps, split_dates)

    notes = describe_skipped_files(set(rasters).difference(*groups))
    scene_counts = Counter(group[0].product_directory for group in groups)
    unreadable_bands = {
        (file.product_key, unreadable[file].timestamp): file for file in unreadable if file.band
    }
    missing_bands = _find_missing_bands(groups) if split_dates else {}
    for group in groups:
        first = group[0]
        acquisition = replace(headers[first], files=group)
        metadata = acquisition.metadata
        if len(rasters[first].source_bands) == 1 and (len(group) > 1 or first.band):
            name = _derive_scene_name(group, is_only_scene=scene_counts[first.product_directory] == 1)
            if file := unreadable_bands.pop((first.product_key, acquisition.timestamp), None):
                metadata = replace(unreadable.pop(file).metadata, name=name)  # one band fails the product
            else:
                band_rasters = {file: rasters[file] for file in group}
                metadata = catch_scene_error(name, _join_bands, band_rasters, name, selector)
        elif len(rasters[first].source_bands) > 1:
            metadata = catch_scene_error(metadata.name, apply_product_metadata, rasters[first], first)
        if error := missing_bands.get(first):
            metadata = UnreadableScene(metadata.name, error)
        if isinstance(metadata, RasterMetadata):
            metadata, notes = replace(metadata, notes=metadata.notes + notes), ()
            acquisition = replace(acquisition, grid=metadata.grid)
        yield replace(acquisition, metadata=metadata)
    yield from unreadable.values()


def _separate_alpha_band(raster: RasterMetadata) -> RasterMetadata:
    """Convert a `raster` of one band and an alpha band to a single-band raster with a mask."""
    band, *others = raster.source_bands
    if len(others) != 1 or not others[0].is_alpha:
        return raster
    return replace(raster, source_bands=(band,), masks=(*raster.masks, Mask(others[0], ALPHA)))


def _join_bands(rasters: FileMetadata, name: str, selector: ImagerySelector) -> RasterMetadata:
    """Join the band files in `rasters`. One that holds class codes is used only if --bands names it."""
    raster = join_band_files(rasters, name)
    sources = {rasters[file].source_bands[0].source for file in selector.find_class_bands(rasters)}
    source_bands = (
        replace(item, band=replace(item.band, auxiliary=True)) if item.source in sources else item
        for item in raster.source_bands
    )
    return replace(raster, source_bands=tuple(source_bands))


def complete_timestamps(acquisitions: Sequence[Acquisition]) -> list[Acquisition]:
    """Give an undated acquisition the date in its directory's name, if it is alone on its footprint."""
    single = {
        first for first, *others in group_acquisitions(acquisitions) if not others and not first.timestamp
    }
    return [
        replace(item, timestamp=find_timestamp(get_directory_name(item.files[0].product_directory)))
        if item in single
        else item
        for item in acquisitions
    ]


def _find_missing_bands(groups: list[list[CandidateFile]]) -> dict[CandidateFile, str]:
    """Return an error, by first file, for each of `groups` that has only some band files of another date.

    This covers files without a band id. Their bands are named by comparing the files of one date, so an
    incomplete date would get other band names, and not fewer.
    """
    files_by_pattern = [{remove_timestamps(file.path): file for file in group} for group in groups]
    largest = {pattern: files for files in sorted(files_by_pattern, key=len) for pattern in files}
    errors = {}
    for group, files in zip(groups, files_by_pattern, strict=True):
        reference = largest[next(iter(files))]
        if missing := [file.stem for key, file in reference.items() if key not in files and not file.band]:
            errors[group[0]] = (
                f"The date of {redact_credentials(group[0].path)} lacks a band file like "
                f"{format_names(missing, 3)}. Add it, or remove the files of that date."
            )
    return errors


def _derive_scene_name(files: list[CandidateFile], is_only_scene: bool) -> str:
    """Name band `files` after their common prefix, or after the listed directory if it has one scene."""
    prefix = find_common_name([file.prefix for file in files]) if len(files) > 1 else files[0].stem
    prefix = prefix or find_common_name([file.suffix.lstrip("_-. ") for file in files])
    use_directory = not prefix or (is_only_scene and not files[0].is_explicit)
    return get_directory_name(files[0].product_directory) if use_directory else prefix
