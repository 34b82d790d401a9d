"""Pixel sources and their bands, from which scenes are composed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import date

import numpy as np
from rasterio.windows import Window

from rsfeature.bands import Band
from rsfeature.raster.grid import Grid

# Takes band indices, a window and a (band, y, x) output array. Returns that array filled, or a view.
type ReadFunction = Callable[[Sequence[int], Window, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Source(ABC):
    """A file or an array, described without an open handle."""

    name: str  # for messages; never contains credentials
    grid: Grid
    tile_shape: tuple[int, int]

    @abstractmethod
    def open(self) -> AbstractContextManager[ReadFunction]:
        """Open the source and yield its read function, for use by one thread."""

    @abstractmethod
    def get_version_token(self) -> object:
        """Return a JSON-serialisable value that is equal only if the pixels are provably unchanged."""

    def get_identity(self) -> str:
        """Return a string that identifies the source across its versions."""
        return self.name

    def list_files(self) -> Sequence[str]:
        """Return the absolute paths or URLs of the files that are read."""
        return ()

    def supports_zero_copy(self, band_indices: Sequence[int]) -> bool:
        """Return whether a read of `band_indices` returns a view."""
        return False

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class SourceBand:
    """One band of a source, with the metadata that interprets its stored values."""

    source: Source
    index: int  # zero-based
    dtype: str
    band: Band = field(default_factory=Band)
    nodata: float | None = None  # None if undeclared; then zero in every band is always fill
    scale: float = 1.0
    offset: float = 0.0
    is_bad_band: bool = False  # disabled in the file's bad band list
    is_alpha: bool = False  # tagged as alpha, regardless of its values
    keeps_fill: bool = False  # every finite value other than `nodata` is data
    is_separate_file: bool = False  # stored in a single-band file, separate from the other bands
    sun_sine: float = 1.0  # the sine of the sun's elevation, if `scale` and `offset` were divided by it
    is_scale_inferred: bool = False  # from the table of products or an XML or JSON MTL file
    acquisition_date: date | None = None  # in a stack

    @property
    def buffer_dtype(self) -> str:
        """The type that the band is read as. The kernels do not support float16."""
        return "float32" if self.dtype == "float16" else self.dtype

    @property
    def stored_nodata(self) -> float:
        """`nodata` rounded to the precision of `dtype`, or NaN if it is None."""
        if self.nodata is None:
            return math.nan
        with np.errstate(over="ignore"):
            return float(np.array(self.nodata, self.dtype if self.dtype.startswith("float") else float))

    def describe_derived(self, index: int, band: Band) -> SourceBand:
        """Describe the float32 measurements at `index` of a scene that derives from this band."""
        return SourceBand(self.source, index, "float32", band, math.nan)

    def list_fingerprint_values(self) -> list[object]:
        """List the values that determine how this band is read, independently of any field name."""
        band = self.band
        identity = [
            band.name,
            band.wavelength,
            band.sensor,
            band.date,
            band.auxiliary,
            str(self.acquisition_date),
        ]
        storage = [self.source.name, self.index, self.dtype]
        return [*identity, *storage, self.nodata, self.scale, self.offset, self.is_bad_band, self.keeps_fill]
