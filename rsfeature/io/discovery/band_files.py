"""Join single-band files into one scene, with the scale and offset from the metadata of their product."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from rsfeature.bands import Band
from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.discovery.candidate_files import CandidateFile
from rsfeature.io.discovery.grouping import FileMetadata, group_items
from rsfeature.io.discovery.naming import WORD_PATTERN, build_natural_sort_key, count_common_prefix
from rsfeature.io.discovery.product_metadata import apply_scale_and_offset
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.io.sources.mask_bands import read_mask_file
from rsfeature.io.sources.sensors import find_date, identify_bands
from rsfeature.products.lookup import NUMBERED_KEY_PATTERN
from rsfeature.products.schema import index_layers
from rsfeature.products.sensors import COMMON_BANDS
from rsfeature.products.table import PREFERRED_BAND_PATTERN

_COMMON_BANDS = index_layers(COMMON_BANDS)


def join_band_files(metadata: FileMetadata, name: str) -> RasterMetadata:
    """Join the single-band files in `metadata` into one raster called `name`, sorted by date and band."""
    files = _select_band_copies(metadata)
    band_names = _derive_band_names(files, metadata)
    files.sort(key=lambda file: build_natural_sort_key(file.path))
    files.sort(key=lambda file: (str(file.date), build_band_sort_key(band_names[file])))

    first, names = files[0], [band_names[file] for file in files]
    source_bands = [metadata[file].source_bands[0] for file in files]
    hint = first.product_id or f"{first.stem} {first.product_directory_name}"
    wavelengths = [source_band.band.wavelength for source_band in source_bands]
    bands = identify_bands(names, wavelengths, hint, bool(first.product_id or first.product_directory_name))
    source_bands = [
        replace(source_band, band=band, is_separate_file=True)
        for source_band, band in zip(source_bands, bands, strict=True)
    ]
    masks = tuple(mask for file in files for mask in metadata[file].masks)
    if first.mask_path and not any(file.name.layer and file.name.layer.encoding for file in files):
        masks += read_mask_file(first.mask_path)
    notes = [f"Read from {len(files)} files: {format_names(names, 16)}."] if len(files) > 1 else []
    scaled = apply_scale_and_offset(source_bands, files)
    if missing := [name for name, source_band in zip(names, scaled, strict=True) if not source_band]:
        notes.append(f"The MTL file declares {format_names(missing)} missing, so the other bands are used.")
    if not any(scaled):
        raise RsfeatureError(
            f"The MTL file of {name} declares {format_names(missing)} missing. Add other bands."
        )
    date = metadata[first].date or find_date(PurePosixPath(first.product_directory).name)
    return RasterMetadata(name, tuple(filter(None, scaled)), masks, date, notes=tuple(notes))


def apply_product_metadata(metadata: RasterMetadata, file: CandidateFile) -> RasterMetadata:
    """Add the mask file and the scaling of its product to the `metadata` of the multiband `file`."""
    if file.mask_path:
        metadata = replace(metadata, masks=metadata.masks + read_mask_file(file.mask_path))
    if not (file.name.product and file.name.product.is_multiband):
        return metadata
    scaled = apply_scale_and_offset(metadata.source_bands, [file] * len(metadata.source_bands))
    return replace(metadata, source_bands=tuple(filter(None, scaled)))


def _select_band_copies(metadata: FileMetadata) -> list[CandidateFile]:
    """Select one file for each band. Products repeat bands at other resolutions and processing levels."""

    def identify_band(file: CandidateFile) -> object:
        band = Band(file.band).key if file.product_id else (file.prefix, file.band)
        return (file.directory, file.product_id, file.date, band) if file.band else file

    def rank_copy(file: CandidateFile) -> tuple:
        return not re.match(PREFERRED_BAND_PATTERN, file.band or ""), metadata[file].grid.pixel_size

    return [min(copies, key=rank_copy) for copies in group_items(metadata, identify_band)]


def build_band_sort_key(band_name: str) -> tuple:
    """Build a sort key from the wavelength of a common band name, and then from the name."""
    key = Band(band_name).key or ""
    is_numbered = NUMBERED_KEY_PATTERN.fullmatch(key)
    wavelength = _COMMON_BANDS[key].wavelength if key in _COMMON_BANDS else 0
    return wavelength, build_natural_sort_key(key if is_numbered else band_name)


def _derive_band_names(files: Sequence[CandidateFile], metadata: FileMetadata) -> dict[CandidateFile, str]:
    """Take each name from the file name, else the band description, else the words that differ in `files`."""
    names = [metadata[file].source_bands[0].band.name for file in files]
    if not all(names) or len(set(names)) < len(files):
        stems = [file.stem for file in files]
        if len(set(stems)) < len(stems):
            stems = [f"{PurePosixPath(file.directory).name}_{file.stem}" for file in files]
        word_lists = [WORD_PATTERN.findall(stem) for stem in stems]
        prefix_length = count_common_prefix(word_lists)
        suffix_length = count_common_prefix(words[::-1] for words in word_lists)
        names = ["_".join(words[prefix_length : len(words) - suffix_length]) for words in word_lists]
    return {file: file.band or name or file.stem for file, name in zip(files, names, strict=True)}
