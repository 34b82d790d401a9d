"""Time every command through every interface, and print a Markdown table for each suite.

python -m benchmarks [SUITE...] [--quick] [--seed N]
"""

import argparse
import importlib
import os
import secrets
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Benchmark

SUITES = (
    "tile",
    "products",
    "layouts",
    "remote",
    "arrays",
    "commands",
    "gis",
    "polygons",
    "startup",
    "growth",
    "batches",
)
# These variables slow down rsfeature and its peers alike, and users do not set them.
EXCLUDED_VARIABLES = {"PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}


def main():
    if EXCLUDED_VARIABLES & set(os.environ):
        environment = {name: value for name, value in os.environ.items() if name not in EXCLUDED_VARIABLES}
        os.execve(sys.executable, sys.orig_argv, environment)

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="use small inputs, as a smoke test")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: random")
    arguments = parser.parse_args()

    print(f"Seed {arguments.seed}")
    for name in arguments.suites or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        print(f"\n### {suite.__doc__.splitlines()[0]}\n")
        with tempfile.TemporaryDirectory() as directory:
            benchmark = Benchmark(Path(directory), arguments.seed, arguments.quick)
            for index, row in enumerate(suite.generate_rows(benchmark)):
                if not index:
                    print("|", " | ".join(row), "|\n" + "| --- " * len(row) + "|")
                print("|", " | ".join(map(str, row.values())), "|", flush=True)


if __name__ == "__main__":
    main()
