"""Select the rasters of a directory that are imagery, by their headers and pixels.

The other rasters are labels, masks, previews or outputs. A word in a path can only support other evidence.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.discovery.candidate_files import CandidateFile
from rsfeature.io.discovery.grouping import (
    FileMetadata,
    FileTimestamps,
    filter_with_fallback,
    group_by_footprint,
    group_items,
)
from rsfeature.io.discovery.timestamps import remove_timestamps
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.outputs import OUTPUT_TYPES
from rsfeature.products.table import PREVIEW_LAYER_PATTERN
from rsfeature.raster.content import Content, detect_content
from rsfeature.storage.input_files import map_concurrently
from rsfeature.storage.urls import is_remote

_PREVIEW_NAME_PATTERN = re.compile(
    rf"(?i)(?<![a-z])({PREVIEW_LAYER_PATTERN}|thumb(nail)?|browse|quicklook|preview|visual)(?![a-z])[^/]*$"
    r"|\.(png|jpe?g)$"
)
_MAX_SAMPLED_FILES = 5  # of one series
_MAX_LISTED_PATHS = 20


def exclude_outputs(metadata: FileMetadata) -> FileMetadata:
    """Remove rsfeature's outputs and their mosaics, unless there is nothing else, as with reduced bands."""
    directories = {file.directory for file, raster in metadata.items() if raster.is_rsfeature_output}

    def is_mosaic(file: CandidateFile) -> bool:
        return file.directory in directories and file.stem in OUTPUT_TYPES and file.path.endswith(".vrt")

    files = filter_with_fallback(metadata, lambda file: not is_mosaic(file))
    files = filter_with_fallback(files, lambda file: not metadata[file].is_rsfeature_output)
    return {file: metadata[file] for file in files}


class ImagerySelector:
    """Examines the files in `metadata`. It reads pixels only where names and headers leave a doubt."""

    def __init__(self, metadata: FileMetadata, timestamps: FileTimestamps) -> None:
        self._metadata, self._timestamps = metadata, timestamps
        groups = group_by_footprint({file: raster.grid for file, raster in metadata.items()})
        self._footprints = {file: index for index, group in enumerate(groups) for file in group}
        self._contents: dict[CandidateFile, Content] = {}
        single = [file for file in metadata if len(metadata[file].source_bands) == 1]
        self._quality_files = [file for file in single if file.name.layer and file.name.layer.encoding]
        others = sorted(set(single).difference(self._quality_files), key=lambda file: file.path)
        # Files that differ only in a band id are bands, whatever their values.
        band_sets = group_items(
            others, lambda file: (file.directory, file.prefix, file.suffix, not file.band)
        )
        self._doubtful_files = [
            file
            for files in band_sets
            if len({file.band for file in files}) == 1
            for file in files
            if not (file.band and file.product_id) and not metadata[file].is_rsfeature_output
        ]
        series = group_items(self._doubtful_files, lambda file: remove_timestamps(file.path))
        self._series = {file: files for files in series for file in files}

    def select_files(self) -> list[CandidateFile]:
        """Return the imagery and the masks of its band files, or all files if there is no imagery."""
        files = list(self._metadata)
        if len(files) < 2:
            return files
        excluded = self._find_class_rasters(self._doubtful_files, set(files).difference(self._quality_files))
        imagery = set(files).difference(excluded, self._quality_files)
        bands = (file for file in imagery if len(self._metadata[file].source_bands) == 1)
        keys = {(self._footprints[file], self._timestamps[file]) for file in bands}
        masks = [f for f in self._quality_files if (self._footprints[f], self._timestamps[f]) not in keys]
        excluded |= self._find_class_rasters(masks, imagery) | self._find_previews(imagery)
        return filter_with_fallback(files, lambda file: file not in excluded)

    def find_class_bands(self, files: Collection[CandidateFile]) -> list[CandidateFile]:
        """Return those of one scene's band `files` that hold class codes, if any other band does not."""
        bands = [file for file in files if not (file.name.layer and file.name.layer.encoding)]
        doubtful = [file for file in bands if file in self._series and len(bands) > 1]
        series, has_url = (
            [self._series[file] for file in doubtful],
            any(is_remote(file.path) for file in doubtful),
        )
        contents = map_concurrently(self._detect_content, series, is_enabled=has_url)
        class_bands = [
            file for file, content in zip(doubtful, contents, strict=True) if content == "categorical"
        ]
        return class_bands if len(class_bands) < len(bands) else []

    def _find_class_rasters(
        self, files: Sequence[CandidateFile], candidates: set[CandidateFile]
    ) -> set[CandidateFile]:
        """Return the listed `files` that are labels or masks. Names that differ in numbers are judged as one.

        Constant files count only on the footprint of other `candidates`, since a whole tile may be empty.
        """
        listed = (file for file in files if not file.is_explicit)
        groups = group_items(listed, lambda file: re.sub(r"\d+", "", remove_timestamps(file.path)))
        contents = [(group, self._detect_content(group)) for group in groups]
        suspects = {file: content for group, content in contents if content != "continuous" for file in group}
        footprints = {self._footprints[file] for file in candidates if file not in suspects}
        return {
            file
            for file, content in suspects.items()
            if content == "categorical" or self._footprints[file] in footprints
        }

    def _find_previews(self, imagery: set[CandidateFile]) -> set[CandidateFile]:
        """Return the 8-bit images with a preview's name that are unlike the scenes, or coarser copies."""
        named = {file for file in imagery if _PREVIEW_NAME_PATTERN.search(file.path)}
        scenes = imagery - named
        layouts = {_describe_layout(self._metadata[file]) for file in scenes}
        by_size = sorted(scenes, key=lambda file: self._metadata[file].grid.width)
        widths = {self._footprints[file]: self._metadata[file].grid.width for file in by_size}

        def is_preview(file: CandidateFile) -> bool:
            raster = self._metadata[file]
            band_count, dtype, _ = layout = _describe_layout(raster)
            is_coarser = raster.grid.width < widths.get(self._footprints[file], 0)
            return band_count <= 4 and dtype == "uint8" and (layout not in layouts or is_coarser)

        return set(filter(is_preview, named)) if scenes else set()

    def _detect_content(self, files: Sequence[CandidateFile]) -> Content:
        """Return the content of a series of `files`: continuous if any is, else categorical if any is."""
        result: Content = "constant"
        for file in files[:: -(-len(files) // _MAX_SAMPLED_FILES)]:
            if file not in self._contents:
                try:
                    self._contents[file] = detect_content(self._metadata[file].source_bands[0])
                except RsfeatureError:
                    self._contents[file] = "continuous"  # reading it raises again, for its scene only
            if self._contents[file] == "continuous":
                return "continuous"
            result = "categorical" if self._contents[file] == "categorical" else result
        return result


def _describe_layout(raster: RasterMetadata) -> tuple[int, str, bool]:
    return len(raster.source_bands), raster.source_bands[0].dtype, raster.grid.has_transform


def describe_skipped_files(files: Collection[CandidateFile]) -> tuple[str, ...]:
    """Return a note that lists `files` by relative path. In a long list, a directory stands for its files."""
    paths = sorted(file.path.partition(f"{file.root}/")[2] or file.path for file in files)
    if len(paths) > _MAX_LISTED_PATHS:
        directories = [str(PurePosixPath(path).parent) for path in paths]
        counts = Counter(directories)
        paths = [
            f"{counts[directory]} files in {directory}/"
            if counts[directory] > 3 and directory != "."
            else path
            for path, directory in zip(paths, directories, strict=True)
        ]
    names = format_names(list(dict.fromkeys(paths)), _MAX_LISTED_PATHS)
    note = f"Skipped as neither scenes nor bands: {names}. To use one, pass it as a scene or with --mask."
    return (note,) if files else ()
