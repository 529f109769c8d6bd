"""What only a real process shows."""

import os
import pty
import re
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

import featimp_mlflow
from featimp_mlflow.cli.help import HELP

PROJECT = str(Path(__file__).parents[2])
SLOW = ["model=gradient_boosting", "model.params.max_iter=150", "split.folds=3"]


def read_until(terminal, wanted=None):
    seen = b""
    # Linux reports the end of a terminal as an error.
    with suppress(OSError):
        while not (wanted and wanted in seen) and (more := os.read(terminal, 4096)):
            seen += more
    return seen.decode(errors="replace")


def test_the_bare_command_is_quiet_and_leaves_only_the_store(shell, tmp_path):
    done = shell("featimp", env={"COLUMNS": "50", "PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert {path.name for path in tmp_path.iterdir()} == {"mlflow.db", "mlruns"}
    shown, _, links = done.stdout.partition("\nRun:")
    assert "worst texture" in shown
    assert "\x1b" not in done.stdout
    assert max(map(len, shown.splitlines())) <= 50
    assert f"mlflow ui --backend-store-uri sqlite:///{tmp_path}/mlflow.db" in links


def test_help_imports_nothing_heavy(shell):
    done = shell(sys.executable, "-X", "importtime", "-m", "featimp_mlflow", "--help")
    assert done.stdout.splitlines()[2] == "Examples"
    assert not re.search(r"\b(numpy|pandas|mlflow|hydra|sklearn|rich|pydantic)\b", done.stderr)


def test_summarize_does_not_import_scikit_learn(churn, quick, featimp, shell, stored):
    assert featimp(*quick).returncode == 0
    run_id = stored.runs("study")[0].info.run_id
    done = shell(sys.executable, "-X", "importtime", "-m", "featimp_mlflow", "summarize", run_id)
    assert done.returncode == 0
    assert not re.search(r"\| +sklearn\b", done.stderr)


@pytest.mark.parametrize("command", HELP)
def test_each_command_has_a_short_help(command, featimp):
    lines = featimp(command, "--help").stdout.splitlines()
    assert lines[0].startswith(f"featimp {command}:".replace(" study", ""))
    assert len(lines) <= 90
    assert max(map(len, lines)) <= 80


def test_version(featimp):
    assert featimp("--version").stdout == f"featimp {featimp_mlflow.__version__}\n"


def test_a_terminal_shows_progress_and_ctrl_c_prints_a_resume_command_that_works(churn, quick, shell, stored):
    ours, theirs = pty.openpty()
    screen = {"stdout": theirs, "stderr": theirs, "env": {"TERM": "xterm", "NO_COLOR": "1"}}
    # Tests that run in the background would hand down an ignored Ctrl-C.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    running = shell("featimp", *quick, *SLOW, wait=False, preexec_fn=heed, **screen)
    os.close(theirs)
    shown = read_until(ours, b"Ablating")
    assert "Ablating" in shown
    running.send_signal(signal.SIGINT)
    shown += read_until(ours)
    os.close(ours)
    assert running.wait(30) == 130
    assert "Traceback" not in shown
    assert not re.search(r"\x1b\[[\d;]*3\d(;[\d;]*)?m", shown)
    assert stored.runs("study")[0].info.status == "KILLED"

    # The reader of this pipe is gone, as after `| head`.
    resumed = shell(*re.search(r"featimp resume .*", shown)[0].split(), wait=False)
    resumed.stdout.close()
    assert (resumed.stderr.read(), resumed.wait(120)) == ("", 0)
    assert stored.runs("study")[0].info.status == "FINISHED"


@pytest.mark.parametrize(
    ("overrides", "env", "role"),
    [
        ("data.path='my (1).csv' data.target=churn model=knn output=out", {}, "study"),
        ("-m data=iris seed=0,1 output=out", {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}, "sweep"),
    ],
)
def test_mlflow_runs_own_run_is_the_parent(overrides, env, role, churn, shell, stored):
    Path("churn.csv").rename("my (1).csv")
    done = shell("mlflow", "run", PROJECT, "--env-manager", "local", "-P", f"overrides={overrides}", env=env)
    assert done.returncode == 0, done.stderr
    [top] = [run for run in stored.runs() if "mlflow.parentRunId" not in run.data.tags]
    assert (top.data.tags["featimp.role"], top.data.tags["mlflow.source.type"]) == (role, "PROJECT")
    assert top.info.status == "FINISHED"
    assert Path("out/report.html").exists()


def test_a_run_that_mlflow_made_cannot_be_moved(store, featimp, monkeypatch):
    monkeypatch.setenv("MLFLOW_RUN_ID", store.create_run("0").info.run_id)
    done = featimp("data=iris", "tracking.experiment=other")
    assert done.returncode == 2
    assert "--experiment-name" in done.stderr
