"""Kill `featimp` at seeded random moments, resume, and count how often the tables come out the same."""

import argparse
import csv
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

FEATIMP = [sys.executable, "-m", "featimp_mlflow"]
COMMANDS = {"study": ["data=wine"], "elimination": ["eliminate", "data=wine"]}
MOMENTS = ("creating the store", "writing children", "summarizing", "any moment")
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def start(words, folder):
    env = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")}
    return subprocess.Popen(
        [*FEATIMP, *words],
        cwd=folder,
        env=env | {"TMPDIR": str(folder.parent)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def runs(folder):
    """The id, role, name and status of each run that is not deleted."""
    if not (folder / "mlflow.db").exists():
        return []
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        return database.execute(
            "SELECT run_uuid, value, name, status FROM runs JOIN tags USING (run_uuid) "
            "WHERE key = 'featimp.role' AND lifecycle_stage = 'active'"
        ).fetchall()


def outcome(folder, role):
    """All that must not depend on a kill: the parent's tables less their ids, the runs, and the folder."""
    found, tables = runs(folder), {}
    for run_id in (run[0] for run in found if run[1] == role):
        for path in (folder / "mlruns" / run_id / "artifacts").glob("*.csv"):
            rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
            tables[path.name] = [row | {"run_id": ""} for row in rows]
    return tables, sorted(run[1:] for run in found), sorted(os.listdir(folder))


@cache
def uninterrupted(role):
    with tempfile.TemporaryDirectory() as scratch:
        folder, began = Path(tempfile.mkdtemp(dir=scratch)), time.monotonic()
        if start(COMMANDS[role], folder).wait():
            sys.exit(f"featimp {' '.join(COMMANDS[role])} fails without being killed")
        return outcome(folder, role), time.monotonic() - began


def survives(number, seed, folder):
    chance, moment = random.Random(f"{seed} {number}"), MOMENTS[number % len(MOMENTS)]
    role, how = list(COMMANDS)[number // len(MOMENTS) % 2], SIGNALS[number % len(SIGNALS)]
    expected, seconds = uninterrupted(role)
    total = len(expected[1])
    pattern, count, delay = {
        "creating the store": (".featimp-*", 1, 0.05 * seconds),
        "writing children": ("mlruns/*/artifacts", chance.randrange(1, total), 0.05),
        "summarizing": ("mlruns/*/artifacts", total, 0.1 * seconds),
        "any moment": ("*", 0, 0.9 * seconds),
    }[moment]
    process = start(COMMANDS[role], folder)
    while process.poll() is None and len(list(folder.glob(pattern))) < count:
        time.sleep(0.005)
    time.sleep(chance.uniform(0, delay))
    with suppress(ProcessLookupError):
        os.killpg(process.pid, how)
    landed = process.wait() != 0
    parents = [run[0] for run in runs(folder) if run[1] == role]
    code = start(["resume", *parents] if parents else COMMANDS[role], folder).wait()
    same = code == 0 and outcome(folder, role) == expected
    late = "" if landed else " (it had already ended)"
    print(f"{role}, {how.name}, {moment}{late}: {'same' if same else 'DIFFERENT'}", flush=True)
    return same


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=30)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would hand on "ignore".
    with tempfile.TemporaryDirectory() as scratch:
        same = sum(survives(n, given.seed, Path(tempfile.mkdtemp(dir=scratch))) for n in range(given.kills))
    print(f"{same} of {given.kills} kills end in the same tables")
    sys.exit(same != given.kills)
