"""Train and classify on worker processes of this machine.

python workflows/local_cluster.py SCENES LABELS OUTPUT_DIRECTORY
"""

import sys

from distributed import Client, LocalCluster

import rsfeature

if __name__ == "__main__":
    scenes, labels, output_directory = sys.argv[1:]
    with LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster, Client(cluster):
        model, results = rsfeature.run(scenes, labels, output_directory)  # Uses the active client.
    print(model)
    sys.exit(any(result.status == "failed" for result in results))
