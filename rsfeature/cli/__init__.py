"""The command-line interface. Each subcommand parses its arguments, calls one library function and prints.

Subcommands import the library only when they run, so that help and completion need neither NumPy nor GDAL.
"""

import gc
import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from rsfeature.cli import evaluation, prediction, training
from rsfeature.errors import redact_credentials


@contextmanager
def _redact_usage_errors() -> Iterator[None]:
    """Redact the arguments that click quotes in its errors."""
    try:
        yield
    except click.UsageError as error:
        if (message := redact_credentials(error.format_message())) != error.format_message():
            raise click.UsageError(message, error.ctx) from None
        raise


class _OrderedGroup(click.Group):
    """A group that lists its subcommands in their order of registration, and records the command line."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        context.meta["command line"] = shlex.join(["rsfeature", *arguments])  # for the report
        with _redact_usage_errors():
            return super().parse_args(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        with _redact_usage_errors():
            return super().invoke(context)

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    "rsfeature",
    cls=_OrderedGroup,
    commands=[
        training.run_command,
        training.train_command,
        prediction.classify_command,
        prediction.reduce_command,
        training.rank_command,
        training.sample_command,
        evaluation.audit_command,
        evaluation.assess_command,
        evaluation.points_command,
        evaluation.report_command,
        evaluation.info_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="rsfeature")
def command() -> None:
    """Compress the bands of remote-sensing scenes, and classify them.

    \b
    Start with:
      rsfeature run scene.tif --labels fields.gpkg -o results
    """


def _handle_signal(signal_number: int, frame: object) -> None:
    """Raise `SystemExit`, so that temporary files are removed. A second signal ends the process at once."""
    signal.signal(signal_number, signal.SIG_DFL)
    click.echo("Stopping. Run the same command again to finish.", err=True)
    raise SystemExit(128 + signal_number)


def main() -> None:
    for signal_number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _handle_signal)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Dask runs the threads; idle BLAS threads busy-wait
    try:
        command()
    finally:
        gc.freeze()  # avoids 0.1 s of garbage collection at exit
