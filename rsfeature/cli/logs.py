"""Write the library's log records to standard error. Progress is a bar on a terminal, and lines elsewhere."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from typing import Any

import click
lazy from rich import console, markup, progress

from rsfeature.storage.urls import redact_credentials

SECONDS_BEFORE_BAR = 0.5  # a shorter job does not justify a bar, or the time to import rich
SECONDS_BETWEEN_LINES = 10


class _StderrHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.bar: Any = None
        self.last_output_time = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "progress"):
            self.show_progress(*record.progress)
        else:
            self.remove_bar()
            prefix = "Warning: " if record.levelno >= logging.WARNING else ""
            click.echo(prefix + redact_credentials(record.getMessage()), err=True)

    def show_progress(self, title: str, done_count: int, total_count: int) -> None:
        now = time.monotonic()
        if done_count in (0, total_count):
            self.remove_bar()
            self.last_output_time = now
        elif not sys.stderr.isatty():
            if now - self.last_output_time > SECONDS_BETWEEN_LINES:
                click.echo(f"{title}: {done_count / total_count:.0%}", err=True)
                self.last_output_time = now
        elif self.bar:
            self.bar.update(self.bar.task_ids[0], completed=done_count)
        elif now - self.last_output_time > SECONDS_BEFORE_BAR:
            stderr = console.Console(stderr=True)
            self.bar = progress.Progress(console=stderr, transient=True, redirect_stderr=False)
            self.bar.add_task(markup.escape(title), total=total_count, completed=done_count)
            self.bar.start()

    def remove_bar(self) -> None:
        if self.bar:
            self.bar.stop()
        self.bar = None


@contextlib.contextmanager
def log_to_stderr(quiet: bool) -> Iterator[None]:
    """Show the library's warnings and, unless `quiet`, its notes and progress."""
    log, handler = logging.getLogger("rsfeature"), _StderrHandler()
    previous_level = log.level
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        handler.remove_bar()
        log.removeHandler(handler)
        log.setLevel(previous_level)
