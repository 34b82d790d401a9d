"""A window of a scene in memory: the output of every reader and the input of every kernel."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Block:
    """Stored pixel values, with the metadata that converts them to measurements.

    Scaling and nodata tests are deferred, so that the pixel kernel can apply them in a single pass.
    """

    pixels: np.ndarray  # (band, y, x), any integer or float dtype
    nodata: np.ndarray  # (band,) float64 stored values; NaN for none. NaN and infinity are always missing
    scale: np.ndarray  # (band,); measurement = stored * scale + offset
    offset: np.ndarray  # (band,)
    masked: np.ndarray | None = None  # (y, x) bool; true excludes the pixel
    reliability: np.ndarray | None = (
        None  # (y, x) float32 from 0 to 1; below 1 where values were interpolated
    )

    @classmethod
    def from_values(cls, values: np.ndarray) -> Block:
        """Wrap (band, y, x) measurements, or (pixel, band) ones as a single row, in float64."""
        pixels = np.ascontiguousarray(values.T[:, None] if values.ndim == 2 else values, float)
        return cls(pixels, np.full(len(pixels), np.nan), np.ones(len(pixels)), np.zeros(len(pixels)))

    def find_missing_values(self) -> np.ndarray:
        """Return which (band, y, x) values are nodata, not finite or masked."""
        # A float32 band stores its nodata value rounded to float32.
        with np.errstate(invalid="ignore", over="ignore"):
            nodata = self.nodata.astype(self.pixels.dtype)
        missing = self.pixels == nodata[:, None, None]
        if self.pixels.dtype.kind == "f":
            missing |= ~np.isfinite(self.pixels)
        else:
            missing[nodata != self.nodata] = False  # no nodata value, or one that the dtype cannot represent
        if self.masked is not None:
            missing |= self.masked
        return missing

    def compute_measurements(self, pixel_indices: np.ndarray) -> np.ndarray:
        """Return the (pixel, band) float64 values at flat `pixel_indices`, NaN where missing."""
        rows, columns = np.divmod(pixel_indices[None], self.pixels.shape[2])
        masked = None if self.masked is None else self.masked[rows, columns]
        row = replace(self, pixels=self.pixels[:, rows, columns], masked=masked)
        values = row.pixels[:, 0].T * self.scale + self.offset
        values[row.find_missing_values()[:, 0].T] = np.nan
        return values
