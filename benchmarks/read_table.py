"""Time `read_table` beside `pandas.read_csv` on clean files of 30 columns: the median of seven turns each.

Run `python benchmarks/read_table.py [--rows 100000 1000000]`.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from featimp_mlflow.data.files import read_table

# How many columns hold floats, whole numbers and categories.
TABLES = {"floats": (30, 0, 0), "mixed": (14, 8, 8)}
READERS = {"read_csv": pd.read_csv, "read_table": read_table}


def write(path, rows, floats, integers, categories):
    rng = np.random.default_rng(0)
    levels = pa.array(["north", "south", "east", "west", "abroad"])
    columns = [rng.normal(size=rows) for _ in range(floats)]
    columns += [rng.integers(0, 10_000, rows) for _ in range(integers)]
    columns += [levels.take(rng.integers(0, len(levels), rows)) for _ in range(categories)]
    table = pa.table({f"x{position}": column for position, column in enumerate(columns)})
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def measure(reader, path):
    """Return the seconds, the CPU seconds and the process's peak memory in MB."""
    wall, cpu = time.perf_counter(), time.process_time()
    READERS[reader](path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return wall, cpu, peak / (1e6 if sys.platform == "darwin" else 1e3)


def alone(function, *arguments):
    """Call a function in a new process, since peak memory never goes down within one."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    sizes = parser.parse_args().rows
    print(f"{'table':8}{'rows':>10}{'read_csv':>20}{'read_table':>20}{'ratio':>8}{'CPU ratio':>11}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, shape in TABLES.items():
            for rows in sizes:
                alone(write, path, rows, *shape)
                turns = [[alone(measure, reader, path) for reader in READERS] for _ in range(7)]
                theirs, ours = np.median(turns, axis=0)
                both = "".join(f"{wall:9.2f} s{peak:6.0f} MB" for wall, _, peak in (theirs, ours))
                print(f"{name:8}{rows:>10,}{both}{ours[0] / theirs[0]:8.2f}{ours[1] / theirs[1]:11.2f}")


if __name__ == "__main__":
    main()
