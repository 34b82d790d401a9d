"""Keep two commands from writing the same outputs, on any filesystem or in a bucket.

A command writes a lock file that lists its outputs, and then reads the other lock files in the directory. Of
two commands, at least one sees the other's file. A lock file is stale if its owner ran on this machine and
has ended, or if the heartbeat that its owner appends has stopped. No clocks are compared.
"""

import contextlib
import hashlib
import itertools
import json
import logging
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

from rsfeature.errors import RsfeatureError
from rsfeature.storage.atomic import create_output_directory, list_hidden_files, translate_write_errors
from rsfeature.storage.input_files import map_concurrently
from rsfeature.storage.object_url import OutputPath

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 3.0
TIMEOUT_SECONDS = 30.0  # without a heartbeat
_NAME_PATTERN = re.compile(r"\.rsfeature-\d+-(?P<machine>\w+)-(?P<thread>\d+)-(?P<start_time>\w+)\.lock")


@contextlib.contextmanager
def lock_outputs(directory: OutputPath, outputs: Iterable[OutputPath]) -> Iterator[OutputPath]:
    """Create `directory`, lock its files `outputs`, and yield the path of the lock file.

    Raise `RsfeatureError` if `directory` is not writable, or another command has locked one of `outputs`.
    """
    names, stop_event = sorted(path.name for path in outputs), threading.Event()
    content = json.dumps(names).encode()
    # The owner is the heartbeat's thread, so a lock that could not be removed does not block this process.
    with create_output_directory(directory), ThreadPoolExecutor(1) as heartbeat_thread:
        thread_id = heartbeat_thread.submit(threading.get_native_id).result()
        start_time = _read_start_time(thread_id)
        owner = f"{_get_machine_id() if start_time else uuid4().hex}-{thread_id}-{start_time}"
        path = directory / f".rsfeature-{time.time_ns()}-{owner}.lock"
        try:
            with translate_write_errors(directory):
                path.write_bytes(content)
            heartbeat_thread.submit(_write_heartbeats, path, content, stop_event)
            other_locks = [
                item for item in list_hidden_files(directory) if _NAME_PATTERN.fullmatch(item.name)
            ]
            map_concurrently(
                lambda other: _wait_for_release(other, path, set(names)), {*other_locks} - {path}
            )
            yield path
        finally:
            stop_event.set()
            heartbeat_thread.shutdown()
            _remove_lock_file(path)


def _write_heartbeats(path: OutputPath, content: bytes, stop_event: threading.Event) -> None:
    for heartbeat_count in itertools.count():
        if stop_event.wait(HEARTBEAT_SECONDS):
            return
        with contextlib.suppress(OSError, RsfeatureError):
            path.write_bytes(b"%b\n%d" % (content, heartbeat_count))


def _remove_lock_file(path: OutputPath) -> None:
    with contextlib.suppress(OSError, RsfeatureError):
        path.unlink(missing_ok=True)


def _wait_for_release(other: OutputPath, own: OutputPath, names: set[str]) -> None:
    """Return once the lock file `other` is absent, stale or lists none of `names`. Otherwise raise."""
    start, first_content = time.monotonic(), None
    while (is_running := _is_owner_running(other.name)) is not False:
        try:
            content = other.read_bytes()
        except FileNotFoundError:
            return
        except OSError:
            content = b""
        elapsed = time.monotonic() - start
        with contextlib.suppress(json.JSONDecodeError):  # its owner is writing it
            if not (shared_names := names.intersection(json.loads(content.decode().partition("\n")[0]))):
                return
            if not first_content and not is_running:
                log.info("Waiting up to %d s to see if another command still writes here.", TIMEOUT_SECONDS)
            first_content = first_content or content
            # If both started at once, the later one withdraws, and the earlier one allows it time to.
            is_earlier = own.name < other.name and elapsed < 3 * HEARTBEAT_SECONDS
            if (is_running or content != first_content) and not is_earlier:
                raise RsfeatureError(
                    f"Another command is writing {other.parent / min(shared_names)}. "
                    "Wait until it ends, or choose another output."
                )
        if elapsed > TIMEOUT_SECONDS:
            break
        time.sleep(HEARTBEAT_SECONDS / 10)
    _remove_lock_file(other)


def _is_owner_running(lock_name: str) -> bool | None:
    """Return whether the owner of a lock file is running, or None if this machine cannot tell."""
    owner = _NAME_PATTERN.fullmatch(lock_name)
    if not owner or owner["machine"] != _get_machine_id():
        return None
    return _read_start_time(int(owner["thread"])) == owner["start_time"]


def _get_machine_id() -> str:
    """Return an id shared by the processes that see each other's threads; without /proc, a unique one."""
    try:
        namespace = Path("/proc/self/ns/pid").stat().st_ino
        identity = Path("/proc/sys/kernel/random/boot_id").read_text(), namespace, os.getuid()
    except OSError:
        return uuid4().hex[:16]
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def _read_start_time(thread_id: int) -> str | None:
    """Return the start time of a thread, which distinguishes it from a later one with the same id."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{thread_id}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
    return None
