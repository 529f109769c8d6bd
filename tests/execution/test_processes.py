import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest
from execution import workers
from execution.workers import Fragile, pids, table
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

from featimp_mlflow import ablate
from featimp_mlflow.errors import InputError, StoppedError


def importance(model, n_jobs):
    return ablate(model, *table(), cv=2, n_jobs=n_jobs, track=False, progress=False).importance


@pytest.mark.parametrize("model", [Ridge(), RandomForestRegressor(8), Fragile()], ids=repr)
def test_the_table_is_the_same_for_any_n_jobs(model):
    pd.testing.assert_frame_equal(importance(model, 2), importance(model, 1), check_exact=True)


def test_the_table_and_the_fingerprints_are_the_same_for_any_hash_seed():
    code = """
import numpy as np, pandas as pd
from featimp_mlflow import ablate
from featimp_mlflow.core.fingerprints import recipe
from featimp_mlflow.models.recipes import with_preprocessing
from sklearn.linear_model import LogisticRegression
random = np.random.default_rng(0)
X = pd.DataFrame({name: random.choice(list("abcd"), 90) for name in ("town", "plan", "team")})
X["twin"] = X["town"]
model = with_preprocessing(LogisticRegression(), X)
y = random.choice(["no", "yes", "maybe"], 90)
found = ablate(model, X, y, groups=random.choice(list("stuvwxyz"), 90),
               cv=2, feature_groups={"t": ["t*"]}, track=False, n_jobs=1)
print(found.importance.to_csv(), found.odds_ratios.to_csv(), recipe([model, {"a", "b", "c"}]))
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert b"cluster" in first
    assert first == second


def test_a_worker_that_dies_fails_only_its_own_subset(tmp_path):
    found, expected = importance(Fragile(tmp_path, "dies"), 2), importance(Fragile(), 1)
    assert set(found.loc[found["verdict"] == "failed", "feature"]) == {"x2"}
    found, expected = (
        each.query("feature != 'x2'").set_index(["feature", "metric"])["delta"] for each in (found, expected)
    )
    pd.testing.assert_series_equal(found, expected, check_exact=True)
    assert os.getpid() not in pids(tmp_path)


def test_a_model_that_cannot_be_sent_says_to_use_one_job():
    lock = threading.Lock()

    class Locked(Fragile):
        def predict(self, X):
            with lock:
                return super().predict(X)

    with pytest.raises(InputError, match="n_jobs to 1"):
        importance(Locked(), 2)


def test_an_unusable_temporary_folder_is_one_message(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(StoppedError, match="TMPDIR"):
        importance(Fragile(), 2)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("send", "how", "status"),
    [
        (os.killpg, signal.SIGINT, "KILLED"),
        (os.kill, signal.SIGTERM, "KILLED"),
        (os.kill, signal.SIGKILL, "RUNNING"),
    ],
    ids=["Ctrl-C", "SIGTERM", "SIGKILL"],
)
def test_stopping_is_prompt_and_leaves_no_worker_file_or_noise(store, tmp_path, request, send, how, status):
    (scratch := tmp_path / "scratch").mkdir()
    driver = subprocess.Popen(
        [sys.executable, workers.__file__],
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A shell starts a background job with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    request.addfinalizer(driver.kill)
    while driver.poll() is None and not (tmp_path / "met").exists():
        time.sleep(0.05)
    family = psutil.Process(driver.pid).children(recursive=True)
    assert list(scratch.iterdir())
    send(driver.pid, how)
    # The pipe closes only when every process that inherited it has ended.
    assert driver.communicate(timeout=20)[1] == b""
    psutil.wait_procs([each for each in family if alive(each)], timeout=2)
    assert not any(map(alive, family))
    assert not list(scratch.iterdir())
    [parent] = store.search_runs(["1"], "tags.`featimp.role` = 'study'")
    assert parent.info.status == status
