"""Timing of functions, and timing and peak memory of processes."""

import contextlib
import os
import shutil
import subprocess
import sys
import timeit
from dataclasses import dataclass
from pathlib import Path

import numpy as np
lazy from distributed import Client, LocalCluster

PEER_COMMAND = sys.executable, Path(__file__).with_name("peers.py")
RSFEATURE = Path(sys.executable).with_name("rsfeature")
# A child inherits its parent's peak memory, so a small intermediate process starts the command.
_WRAPPER_SCRIPT = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Benchmark:
    """The temporary directory of one suite, and the seed of all its inputs."""

    directory: Path
    seed: int
    quick: bool

    @property
    def output_directory(self):
        """A directory that is emptied before each timed process."""
        return self.directory / "out"

    def scale_side(self, side):
        """Return `side`, or in a quick run a tenth of it, but at least 300 pixels."""
        return max(side // 10, 300) if self.quick else side

    def create_rng(self, *key):
        return np.random.default_rng([self.seed, *key])

    def time_command(self, *command, repeat_count=3, **environment):
        """Measure one command as `time_commands` does."""
        return self.time_commands(command, repeat_count=repeat_count, **environment)[0]

    def time_commands(self, *commands, repeat_count=3, **environment):
        """Return the minimum time and the peak memory of each command over `repeat_count` runs.

        The runs are interleaved, so that background load affects all commands equally.
        """
        rounds = [
            [self._run_command(command, environment) for command in commands]
            for _ in range(1 if self.quick else repeat_count)
        ]
        return [
            Measurement(min(run.seconds for run in runs), max(run.megabytes for run in runs))
            for runs in zip(*rounds, strict=True)
        ]

    def _run_command(self, command, environment):
        shutil.rmtree(self.output_directory, ignore_errors=True)
        self.output_directory.mkdir()
        wrapped = [sys.executable, "-S", "-c", _WRAPPER_SCRIPT, *map(str, command)]
        process = subprocess.run(wrapped, env=os.environ | environment, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(process.stderr)
        return Measurement(*map(float, process.stdout.split()))


@dataclass(frozen=True)
class Measurement:
    """The wall-clock time and peak memory of a process. Division gives the formatted ratio of two times."""

    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s"

    def __truediv__(self, other):
        return format_ratio(self.seconds / other.seconds)


def format_ratio(ratio):
    return f"{ratio:.3g}x"


def time_functions(*functions, repeat_count=5):
    """Return the minimum seconds of `repeat_count` interleaved calls. The first call may compile."""
    rounds = [[timeit.timeit(function, number=1) for function in functions] for _ in range(repeat_count)]
    return [min(seconds) for seconds in zip(*rounds, strict=True)]


@contextlib.contextmanager
def start_cluster(worker_count):
    """Yield a client of a scheduler and `worker_count` single-threaded worker processes on 127.0.0.1."""
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=worker_count, threads_per_worker=1, **addresses) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
