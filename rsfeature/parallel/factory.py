"""Create a runner for threads or for a cluster."""

import contextlib
import os
import sys
from collections.abc import Iterator

from dask.system import CPU_COUNT

from rsfeature.errors import RsfeatureError
from rsfeature.options import RunOptions
from rsfeature.parallel.runner import Runner


def create_thread_runner(options: RunOptions) -> Runner:
    """Create a runner with `options.workers` threads, by default one per allocated CPU."""
    # Dask honours affinity and cgroups. SLURM sets these variables even if it enforces neither.
    slurm_cpu_count = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return Runner(options.workers or min(CPU_COUNT, int(slurm_cpu_count or CPU_COUNT)))


@contextlib.contextmanager
def open_runner(options: RunOptions) -> Iterator[Runner]:
    """Yield a runner for `options.scheduler`, or else for the active `Client`, or else for threads."""
    if options.scheduler is None and "distributed" not in sys.modules:
        yield create_thread_runner(options)
        return
    try:
        from rsfeature.parallel.cluster import ClusterRunner, connect_client
    except ModuleNotFoundError as error:
        raise RsfeatureError("--scheduler needs dask.distributed. Install the `cluster` extra.") from error
    with connect_client(options.scheduler) as client:
        yield ClusterRunner.from_client(client) if client else create_thread_runner(options)
