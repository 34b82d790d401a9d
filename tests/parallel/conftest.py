"""Real schedulers and workers, all on 127.0.0.1."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.helpers import make_three_class_scene, read_maps, wait_until, write_raster, write_tiles


@contextlib.contextmanager
def start_process(*command, **options):
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
        process.wait()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="session")
def batch(tmp_path_factory, cli):
    """Labelled tiles, and the model and maps that `run` produces from them on threads."""
    directory = tmp_path_factory.mktemp("batch")
    tiles = write_tiles(directory / "tiles", 12, size=64)
    labels = write_raster(directory / "labels.tif", np.tile(make_three_class_scene(64, 64)[1], 5))
    output = directory / "threads"
    cli("run", tiles, "--labels", labels, "-o", output)
    return SimpleNamespace(tiles=tiles, labels=labels, model=output / "model.json", maps=read_maps(output))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler file, and `add_worker`, which starts a single-threaded worker in a separate directory."""
    directory = tmp_path_factory.mktemp("cluster")
    file = directory / "scheduler.json"
    shared_options = ["--host", "127.0.0.1", "--scheduler-file", file]
    shared_options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:

        def start_dask(role, *options):
            command = sys.executable, "-m", "dask", role, *shared_options, *options
            return stack.enter_context(start_process(*command, cwd=directory))

        start_dask("scheduler", "--port", 0)
        wait_until(lambda: file.exists() and file.stat().st_size)
        yield SimpleNamespace(
            file=file, add_worker=lambda: start_dask("worker", "--nthreads", 1, "--no-nanny")
        )


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """The environment for a private SLURM of one node."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
    if not all(shutil.which(program, path=path) for program in ("slurmctld", "slurmd", "sbatch")):
        pytest.skip("slurmctld, slurmd and slurm-client are not installed")
    directory = tmp_path_factory.mktemp("slurm")
    host, user = socket.gethostname().partition(".")[0], getpass.getuser()
    (directory / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={find_free_port()}
SlurmdPort={find_free_port()}
SlurmUser={user}
SlurmdUser={user}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
StateSaveLocation={directory}
SlurmdSpoolDir={directory}
SlurmctldPidFile={directory}/controller.pid
SlurmdPidFile={directory}/node.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES State=UP
""")
    environment = os.environ | {"SLURM_CONF": str(directory / "slurm.conf"), "PATH": path}

    def read_output(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

    with start_process("slurmctld", "-D", env=environment), start_process("slurmd", "-D", env=environment):
        wait_until(lambda: read_output("sinfo", "--noheader", "--format=%t").strip() == "idle")
        yield environment
        read_output("scancel", "--user", user)
        wait_until(lambda: not read_output("squeue", "--noheader"))
