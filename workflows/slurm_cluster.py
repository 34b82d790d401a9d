"""Train and classify on Dask workers that SLURM starts. Every node needs the same filesystem.

python workflows/slurm_cluster.py SCENES LABELS OUTPUT_DIRECTORY --interface ib0
"""

import argparse
import sys

from dask_jobqueue import SLURMCluster
from distributed import Client

import rsfeature

parser = argparse.ArgumentParser()
for name in "scenes", "labels", "output_directory":
    parser.add_argument(name)
# Anyone who can connect to a Dask port can run code as you, so --interface has no default.
parser.add_argument("--interface", required=True, help="the cluster's private network interface")
parser.add_argument("--jobs", type=int, default=4)
parser.add_argument("--cores", type=int, default=8)
arguments = parser.parse_args()

cluster = SLURMCluster(
    cores=arguments.cores,
    processes=1,
    memory=f"{1 + arguments.cores / 2}GB",
    walltime="01:00:00",
    interface=arguments.interface,
    scheduler_options={"interface": arguments.interface, "dashboard_address": "127.0.0.1:0"},
    worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
)
with cluster, Client(cluster):
    cluster.scale(jobs=arguments.jobs)
    model, results = rsfeature.run(arguments.scenes, arguments.labels, arguments.output_directory)
print(model)
sys.exit(any(result.status == "failed" for result in results))
