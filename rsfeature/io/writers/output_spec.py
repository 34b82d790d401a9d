"""The specification of an output raster."""

from dataclasses import dataclass

from rsfeature.legend import MapClass


@dataclass(frozen=True)
class OutputSpec:
    """The band names, dtype and nodata value of one output and, for a class map, its classes."""

    band_names: tuple[str, ...]
    dtype: str
    nodata: float
    classes: tuple[MapClass, ...] = ()
    rejected_id: int | None = None  # the id of rejected pixels

    @property
    def legend(self) -> tuple[MapClass, ...]:
        """`classes`, followed by an entry for rejected pixels if `rejected` is set."""
        rejected = (
            () if self.rejected_id is None else (MapClass(self.rejected_id, "(fits no class)", "#000000"),)
        )
        return (*self.classes, *rejected)
