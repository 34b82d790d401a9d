"""Read the band metadata from the header of a raster file."""

import datetime
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader

from rsfeature.errors import RsfeatureError
from rsfeature.io.sources.axes import convert_wavelength
from rsfeature.io.sources.date_tags import find_tag_date
from rsfeature.io.sources.direct.layout import build_envi_layout
from rsfeature.io.sources.file_validation import (
    TruncatedFileError,
    raise_if_unsupported_format,
    validate_dataset_size,
    validate_file_size,
)
from rsfeature.io.sources.gdal_source import GdalSource, open_raster
from rsfeature.io.sources.netcdf_source import read_netcdf_layout
from rsfeature.io.sources.sensors import find_date, identify_bands
from rsfeature.limits import MAX_BANDS
from rsfeature.raster.grid import Grid
from rsfeature.raster.masks import ALPHA, Mask
from rsfeature.raster.source import Source, SourceBand
from rsfeature.storage.archives import get_container_path, is_archive, list_archive_members
from rsfeature.storage.urls import is_remote, redact_credentials

_COORDINATE_PATTERN = re.compile(r"(?i)(?:lat|lon)(?:g?itude)?|.*_(?:bnds|bounds)")
_SUBDATASET_PATTERN = re.compile(r'\w+:"(.*)":(.*)')  # the file and the variable


@dataclass(frozen=True)
class RasterMetadata:
    """The bands and masks of one file, product or array, before they are aligned to one grid."""

    name: str
    source_bands: tuple[SourceBand, ...]
    masks: tuple[Mask, ...] = ()
    date: datetime.date | None = None
    is_rsfeature_output: bool = False
    notes: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()

    @property
    def grid(self) -> Grid:
        """The finest grid among the bands that are used by default."""
        default_bands = [source_band for source_band in self.source_bands if not source_band.band.auxiliary]
        sources = dict.fromkeys(source_band.source for source_band in default_bands or self.source_bands)
        return min((source.grid for source in sources), key=lambda grid: (grid.pixel_size, not grid.crs))


def get_file_stem(path: str) -> str:
    """Return the file name of `path` without its extension, followed by the variable of a subdataset."""
    if subdataset := _SUBDATASET_PATTERN.fullmatch(path):
        return f"{get_file_stem(subdataset[1])}_{PurePosixPath(subdataset[2]).name}"
    return PurePosixPath(redact_credentials(path) if is_remote(path) else path).stem


def read_raster_metadata(path: str) -> RasterMetadata:
    """Read the metadata of the raster at `path`, or of all variables of a container such as NetCDF."""
    if is_archive(path) and not is_remote(path):
        list_archive_members(path)  # only a corrupt archive reaches this line, which raises with the cause
    try:
        return _read_file_metadata(path, get_file_stem(path))
    except RsfeatureError:
        raise_if_unsupported_format(path)
        raise


def _read_file_metadata(path: str, name: str) -> RasterMetadata:
    with open_raster(path) as dataset:
        if dataset.driver.startswith("HDF5"):  # the container of MATLAB 7.3, with its axes reversed
            raise_if_unsupported_format(path)
        if dataset.count:
            return _read_dataset_metadata(dataset, path, name)
        subdataset_tags = dataset.tags(ns="SUBDATASETS")
    variables = {}
    for key, subdataset in subdataset_tags.items():
        variable_name = re.split("[:/]", subdataset)[-1]
        if key.endswith("_NAME") and not _COORDINATE_PATTERN.fullmatch(variable_name):
            with open_raster(subdataset) as dataset:
                variables[subdataset] = _read_dataset_metadata(dataset, subdataset, name, variable_name)
    if not variables:
        raise RsfeatureError(f"{redact_credentials(path)} has no raster bands. Pass a raster as the scene.")
    grid = max((variable.grid for variable in variables.values()), key=lambda grid: grid.height * grid.width)
    aligned = [variable for variable in variables.values() if variable.grid.has_same_footprint(grid)]
    source_bands = tuple(source_band for variable in aligned for source_band in variable.source_bands)
    return RasterMetadata(name, source_bands, date=aligned[0].date)


def _read_dataset_metadata(
    dataset: DatasetReader, path: str, name: str, variable_name: str | None = None
) -> RasterMetadata:
    """Read the metadata of the open `dataset`. For a subdataset, `variable_name` names all of its bands."""
    location = redact_credentials(path)
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise RsfeatureError(f"{location} has a complex dtype. Convert it to amplitude first.")
    envi_tags = dataset.tags(ns="ENVI") if dataset.driver == "ENVI" else {}
    envi_header = {key.lower(): value for key, value in envi_tags.items()}
    gdal_source = _build_source(dataset, path, envi_header)
    tags, band_tags = dataset.tags(), [dataset.tags(index) for index in dataset.indexes]

    names = [variable_name] * dataset.count if variable_name else _read_band_names(dataset, envi_header)
    unit = envi_header.get("wavelength_units")  # GDAL omits the unit Index from the tags of the bands
    wavelengths = [_read_wavelength(dataset, index, tag, unit) for index, tag in enumerate(band_tags, 1)]
    columns = dataset.dtypes, dataset.nodatavals, dataset.scales, dataset.offsets, dataset.colorinterp
    source: Source = gdal_source
    rows = list(zip(*columns, strict=True))
    if dataset.driver == "netCDF" and (variable := _locate_netcdf_variable(dataset, path)):
        layout = read_netcdf_layout(*variable, gdal_source, dataset.dtypes[0])
        source, rows = layout.source, rows[:1] * len(layout.names)
        names = [band_name or names[0] for band_name in layout.names]
        wavelengths = [wavelength or wavelengths[0] for wavelength in layout.wavelengths]
    if len(rows) > MAX_BANDS:
        raise RsfeatureError(f"{location} has {len(rows)} bands; the limit is {MAX_BANDS}. Use a subset.")

    bands = identify_bands(names, wavelengths, f"{name} {tags.get('SPACECRAFT_ID', '')}")
    bbl = dict(enumerate(_parse_envi_list(envi_header.get("bbl")) or [tag.get("bbl") for tag in band_tags]))
    divisor = _parse_float(envi_header.get("reflectance_scale_factor")) or 1
    source_bands = tuple(
        SourceBand(
            source, index, dtype, bands[index], nodata, 1 / divisor if scale in (0, 1) else scale, offset,
            is_bad_band=_parse_float(bbl.get(index)) == 0, is_alpha=color == ColorInterp.alpha,
        )
        for index, (dtype, nodata, scale, offset, color) in enumerate(rows)
    )  # fmt: skip
    masks = _list_validity_masks(dataset, gdal_source)
    date = find_date(name) or find_tag_date(envi_header | tags | dataset.tags(ns="IMAGERY"))
    return RasterMetadata(name, source_bands, masks, date, "RSFEATURE_STAMP" in tags)


def _locate_netcdf_variable(dataset: DatasetReader, path: str) -> tuple[str, str] | None:
    """Return the local file and the variable of `dataset`, or None if only GDAL can open it."""
    subdataset = _SUBDATASET_PATTERN.fullmatch(path)
    file, variable = subdataset.groups() if subdataset else (path, dataset.tags(1)["NETCDF_VARNAME"])
    if Path(file).is_file():
        return file, variable
    if dataset.transform.is_identity:
        raise RsfeatureError(
            f"The coordinates of {redact_credentials(path)} can be read only from a local file. "
            "Download or extract it."
        )
    return None


def _read_wavelength(
    dataset: DatasetReader, index: int, tags: dict[str, str], unit: str | None
) -> float | None:
    """Read the wavelength of the band at the 1-based `index`, in nanometres if its unit is declared."""
    if "wavelength" in tags:
        return convert_wavelength(_parse_float(tags["wavelength"]), tags.get("wavelength_units", unit))
    return _parse_float(dataset.get_tag_item("CENTRAL_WAVELENGTH_UM", "IMAGERY", bidx=index))


def _read_band_names(dataset: DatasetReader, envi_header: dict[str, str]) -> Sequence[str | None]:
    """Read the band names, from `envi_header` if possible: GDAL appends the wavelength and unit to those."""
    if len(names := _parse_envi_list(envi_header.get("band_names"))) == dataset.count:
        return names
    return [None] * dataset.count if "wavelength" in envi_header else dataset.descriptions


def _build_source(dataset: DatasetReader, path: str, envi_header: dict[str, str]) -> GdalSource:
    """Build the source for `dataset`, and validate the size of files that GDAL would read past the end."""
    tile_shape = dataset.block_shapes[0]
    files = (path,) if is_remote(path) else tuple(get_container_path(file) for file in dataset.files)
    if dataset.driver == "VRT" and len(files) > 1:
        # The unit of decoding is the block of a source file, not that of the VRT.
        with suppress(RsfeatureError), open_raster(dataset.files[1]) as first_source:
            tile_shape = next(iter(first_source.block_shapes), tile_shape)
        _validate_vrt_sources(files[1:])
    layout = (
        build_envi_layout(envi_header, dataset.shape, dataset.count, dataset.dtypes[0])
        if envi_header
        else None
    )
    if envi_header and Path(path).is_file() and envi_header.get("file_compression", "0") == "0":
        data_size = dataset.count * dataset.height * dataset.width * np.dtype(dataset.dtypes[0]).itemsize
        validate_file_size(path, data_size + int(_parse_float(envi_header.get("header_offset")) or 0))
    validate_dataset_size(dataset, path)
    grid, cached_files = Grid.from_dataset(dataset), None if dataset.driver == "VRT" else files
    return GdalSource(redact_credentials(path), grid, tile_shape, path, cached_files, layout)


def _validate_vrt_sources(files: Sequence[str]) -> None:
    """Validate the size of the ENVI, ERDAS, PCIDSK and NetCDF `files` of a VRT, without opening others."""
    for path in filter(Path.is_file, map(Path, files)):
        headers = Path(f"{path}.hdr"), path.with_suffix(".hdr")
        if path.suffix in (".vrt", ".nc", ".img", ".pix") or any(header.exists() for header in headers):
            try:
                read_raster_metadata(str(path))
            except TruncatedFileError:
                raise
            except RsfeatureError:
                continue  # a VRT may describe raw data that GDAL cannot open without it


def _list_validity_masks(dataset: DatasetReader, source: GdalSource) -> tuple[Mask, ...]:
    """List the masks that GDAL stores separately from the bands: one per dataset, or one per band."""
    mask_source = replace(source, reads_validity_mask=True)
    band_flags = dataset.mask_flag_enums
    is_per_dataset = MaskFlags.per_dataset in band_flags[0] and MaskFlags.alpha not in band_flags[0]
    indices = [0] if is_per_dataset else [index for index, flags in enumerate(band_flags) if not flags]
    return tuple(Mask(SourceBand(mask_source, index, "uint8"), ALPHA) for index in indices)


def _parse_envi_list(text: str | None) -> list[str]:
    return [item.strip() for item in text.strip("{} ").split(",")] if text else []


def _parse_float(text: str | None) -> float | None:
    """Parse `text` as a finite float, or return None."""
    with suppress(ValueError):
        if math.isfinite(value := float(text or "")):
            return value
    return None
