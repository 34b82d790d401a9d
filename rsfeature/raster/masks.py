"""The bands that exclude pixels from a scene."""

from dataclasses import dataclass
from pathlib import PurePath

from rsfeature.products.quality import ALPHA, BINARY_MASK, MaskEncoding
from rsfeature.raster.source import SourceBand

__all__ = ["ALPHA", "BINARY_MASK", "Mask"]


@dataclass(frozen=True)
class Mask:
    """A source band that excludes pixels from all bands."""

    source_band: SourceBand
    encoding: MaskEncoding

    @property
    def origin(self) -> str:
        """The file name and band number, for messages."""
        file_name = PurePath(self.source_band.source.name).name
        return f"band {self.source_band.index + 1} of {file_name}" if self.source_band.index else file_name
