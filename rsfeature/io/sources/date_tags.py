"""Read the acquisition date from the tags of a raster."""

import datetime
import re
from collections.abc import Mapping

from rsfeature.io.sources.sensors import find_date

# In order of preference, in lower case and without separators. TIFFTAG_DATETIME and a plain DATE are absent,
# because writers set them to the time of writing.
_DATE_KEYS = (
    "acquisitiondatetime", "acquisitiondate", "acquisitiontime", "dateacquired", "sensingtime", "sensingdate",
    "productstarttime", "acquisitionstarttime", "rangebeginningdate", "timecoveragestart", "starttime",
    "startdatetime", "datetime",
)  # fmt: skip


def find_tag_date(tags: Mapping[str, str]) -> datetime.date | None:
    """Return the date in the first acquisition tag among `tags` that has one."""
    values = {re.sub(r"^nc_global#|[\W_]", "", key.lower()): value for key, value in tags.items()}
    return next(filter(None, (find_date(values.get(key, "")) for key in _DATE_KEYS)), None)
