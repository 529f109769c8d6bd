import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from mlflow import MlflowClient
from tracking.cases import Watched


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """`mlflow server` on loopback, with artifacts served through it."""

    def __init__(self, database, folder):
        self.database, self.folder, self.port = database, folder, free_port()
        self.uri = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [sys.executable, "-m", "mlflow", "server", "--port", str(self.port), "--workers", "1"]
        command += ["--backend-store-uri", self.database, "--artifacts-destination", "artifacts"]
        env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
        with open(self.folder / "server.log", "a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=env, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + 180
        # Not /health, which answers before the slow first opening of the database.
        ready = f"{self.uri}/api/2.0/mlflow/experiments/get?experiment_id=0"
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), urllib.request.urlopen(ready, timeout=30):
                return
            time.sleep(0.2)
        pytest.fail((self.folder / "server.log").read_text())

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for the session, backed by PostgreSQL."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("PostgreSQL is not installed")
    # PostgreSQL refuses to run as root, and its user cannot enter pytest's folders.
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as data, ExitStack() as stack:
        if user:
            shutil.chown(data, user)

        def run(program, *words):
            command = [programs / program, "-D", data, *words]
            subprocess.run(command, user=user, cwd="/", check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=featimp", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        run("pg_ctl", "start", "-w", "-o", f"-h 127.0.0.1 -p {port} -k {data} -F")
        stack.callback(run, "pg_ctl", "stop", "-m", "immediate")
        database = f"postgresql+psycopg2://featimp@127.0.0.1:{port}/postgres"
        running = Server(database, tmp_path_factory.mktemp("server"))
        stack.callback(running.kill)
        running.start()
        yield running


@pytest.fixture
def served(server, tmp_path, monkeypatch):
    """A client of the server, which is the default store, with an experiment for this test alone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", tmp_path.name)
    return MlflowClient(server.uri)


@pytest.fixture(params=["store", pytest.param("served", marks=pytest.mark.shares("server"))])
def client(request):
    """A client of the default store: SQLite, then the server."""
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """On a busy machine, these limits would decide what a test finds in the store."""
    monkeypatch.setattr("featimp_mlflow.tracking.journal._GRACE_SECONDS", 60)
    monkeypatch.setattr("featimp_mlflow.tracking.store._ANSWER_SECONDS", 60)


@pytest.fixture
def fits(monkeypatch):
    """The fits that `Watched` makes. Setting `fits.at[n]` runs that function before the nth."""

    class Fits:
        def __init__(self):
            self.count, self.at = 0, {}

        def __call__(self):
            self.count += 1
            self.at.pop(self.count, lambda: None)()

    monkeypatch.setattr(Watched, "watcher", Fits())
    return Watched.watcher
