"""The outcome of one scene of a batch."""

from dataclasses import dataclass, field
from typing import Any, Literal

from rsfeature.raster.scene import Scene, UnreadableScene
from rsfeature.storage.object_url import OutputPath


@dataclass(frozen=True)
class SceneResult:
    """The outcome of one scene of a batch.

    Parameters
    ----------
    scene : Scene or UnreadableScene
        The scene. Its `name` begins the names of its output files.
    status : {"done", "kept", "failed"}
        "kept" means that an earlier run had written the same outputs.
    outputs : dict of str to Path or str
        The files, by output name: "classes", "confidence", "bands_used" or "reduced". A URL is a string.
    seconds : float
        The total duration of the scene's tasks.
    counts : dict of int to int
        The number of pixels, by class id.
    rejected, nodata : int
        The numbers of rejected and of missing pixels.
    notes : tuple of str
        Diagnostics of how the scene was read.
    error : str or None
        The cause of the status "failed".
    """

    scene: Scene | UnreadableScene
    status: Literal["done", "kept", "failed"]
    outputs: dict[str, OutputPath] = field(default_factory=dict)
    seconds: float = 0.0
    counts: dict[int, int] = field(default_factory=dict)
    rejected: int = 0
    nodata: int = 0
    notes: tuple[str, ...] = ()
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the scene's record in the batch summary, as JSON-serialisable values."""
        return {
            "scene": self.scene.name,
            "status": self.status,
            "outputs": {name: path.name for name, path in self.outputs.items()},
            "seconds": round(self.seconds, 3),
            "counts": self.counts,
            "rejected": self.rejected,
            "nodata": self.nodata,
            "notes": self.notes,
            "error": self.error,
        }
