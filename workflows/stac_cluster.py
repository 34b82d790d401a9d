"""Map an area from a STAC catalogue into a bucket, on a Dask cluster.

python workflows/stac_cluster.py items.json district.gpkg fields.gpkg s3://bucket/maps [--scheduler ADDRESS]

Without --scheduler, it starts workers on this machine. The workers of another cluster need no shared
filesystem, but each needs the credentials of the assets and of the bucket in its environment.
"""

import argparse
import contextlib
import subprocess
import sys

from distributed import LocalCluster

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in "items", "aoi", "labels", "output":
        parser.add_argument(name)
    parser.add_argument("--scheduler", help="the address or the scheduler file of a running cluster")
    arguments = parser.parse_args()

    with contextlib.ExitStack() as stack:
        if not (scheduler := arguments.scheduler):
            cluster = stack.enter_context(LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0"))
            scheduler = cluster.scheduler_address
        command = [sys.executable, "-m", "rsfeature", "run", arguments.items, "--stack"]
        command += ["--aoi", arguments.aoi, "--labels", arguments.labels]
        sys.exit(subprocess.call([*command, "-o", arguments.output, "--scheduler", scheduler]))
