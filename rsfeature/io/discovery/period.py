"""Apply --datetime to files and acquisitions."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from rsfeature.errors import RsfeatureError, format_option
from rsfeature.io.discovery.acquisitions import Acquisition, format_paths
from rsfeature.io.discovery.candidate_files import CandidateFile
from rsfeature.io.discovery.timestamps import find_timestamp
from rsfeature.options import SceneOptions
from rsfeature.raster.scene import UnreadableScene
from rsfeature.storage.urls import redact_credentials


class PeriodFilter:
    """Removes what is dated outside `options.date_range`, and records it in `excluded`."""

    def __init__(self, options: SceneOptions) -> None:
        self._date_range, self._option = options.date_range, format_option("datetime", options.datetime)
        self.excluded: list[tuple[datetime, str]] = []  # timestamp and path

    def filter_files(
        self, files: Iterable[CandidateFile], listed_timestamps: Mapping[str, datetime]
    ) -> list[CandidateFile]:
        """Filter `files` by `listed_timestamps` or their names, without opening them."""
        return [
            file
            for file in files
            if self._keep(file, listed_timestamps.get(file.path) or find_timestamp(file.stem))
        ]

    def filter_acquisitions(self, acquisitions: Iterable[Acquisition]) -> list[Acquisition]:
        """Filter `acquisitions`. Those without a date remain."""
        return [item for item in acquisitions if self._keep(item.files[0], item.timestamp)]

    def validate_acquisitions(self, acquisitions: Sequence[Acquisition]) -> None:
        """Raise if the filter left no dated acquisition, or a readable one without a date."""
        if self.excluded and not any(item.timestamp for item in acquisitions):
            (start, first), (end, last) = min(self.excluded), max(self.excluded)
            raise RsfeatureError(
                f"{self._option} includes no scene. The dates run from {start.date()} ({first}) to "
                f"{end.date()} ({last}). Change the period."
            )
        readable = (item for item in acquisitions if not isinstance(item.metadata, UnreadableScene))
        if self._date_range and (undated := [item for item in readable if not item.timestamp]):
            raise RsfeatureError(
                f"--datetime needs the date of {format_paths(undated)}. Put it in the file name, as in "
                "2020-06-01, or in the date column of a --scenes list."
            )

    def _keep(self, file: CandidateFile, timestamp: datetime | None) -> bool:
        if not self._date_range or not timestamp or timestamp in self._date_range:
            return True
        self.excluded.append((timestamp, redact_credentials(file.path)))
        return False
