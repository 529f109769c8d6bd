import os
import signal
import subprocess
import sys
import zlib
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID", "MLFLOW_RUN_ID"):
    os.environ.pop(name, None)
# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give each worker the same tests in the same order every time, so that a failure can be repeated."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    for item in items:
        shared = item.get_closest_marker("shares")
        lot = ["server", "dask"].index(shared.args[0]) if shared else zlib.crc32(item.nodeid.encode())
        item.add_marker(pytest.mark.xdist_group(str(lot % workers)))


@pytest.fixture(autouse=True)
def _forget_models_of_other_stores():
    """MLflow remembers the last model that a test logged or loaded, and would seek it in the next store."""
    yield
    if fluent := sys.modules.get("mlflow.tracking.fluent"):
        fluent._reset_last_logged_model_id()
        fluent._ACTIVE_MODEL_CONTEXT.set(fluent.ActiveModelContext())


@pytest.fixture
def shared_data():
    """Other people's files, which are not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the outside data folder is absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def _empty_database(tmp_path_factory):
    from mlflow import MlflowClient

    database = tmp_path_factory.mktemp("template") / "mlflow.db"
    # The default experiment's artifacts follow the working folder.
    with chdir(database.parent):
        MlflowClient(f"sqlite:///{database}").search_experiments()
    return database.read_bytes()


@pytest.fixture
def store(tmp_path, monkeypatch, _empty_database):
    """A client of an empty `mlflow.db` in the working folder, which is `tmp_path`."""
    from mlflow import MlflowClient

    monkeypatch.chdir(tmp_path)
    (tmp_path / "mlflow.db").write_bytes(_empty_database)
    return MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}")


@pytest.fixture
def featimp(capsys):
    """Run a command line in this process, which spares its imports."""
    from featimp_mlflow.cli.main import run

    def command(*words):
        words = [str(word) for word in words]
        capsys.readouterr()
        code = run(words)
        return subprocess.CompletedProcess([sys.executable, *words], code, *capsys.readouterr())

    return command
