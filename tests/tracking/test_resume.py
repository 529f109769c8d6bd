import errno
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sqlalchemy import Pool, event
from tracking.cases import Watched, all_runs, assert_same, children, interrupt, study, table

from featimp_mlflow import eliminate, summarize
from featimp_mlflow.api import summarizer
from featimp_mlflow.errors import InputError, StoppedError
from featimp_mlflow.tracking import journal, lease, runs
from featimp_mlflow.tracking.store import open_store


@pytest.fixture(autouse=True)
def _no_charts(monkeypatch):
    monkeypatch.setattr(
        summarizer, "write_files", lambda result, folder: (folder / "report.html").write_text("")
    )


def stopped(fits, at, run=study, **options):
    fits.at[fits.count + at] = interrupt
    with pytest.raises(KeyboardInterrupt) as caught:
        run(**options)
    assert f"resume={caught.value.run_id!r}" in caught.value.__notes__[0]
    return caught.value.run_id


def elimination(needs=None, **options):
    model = Watched(needs=needs)
    return eliminate(model, *table(5), cv=2, n_jobs=1, progress=False, models="none", **options)


def snapshot(client):
    return [run.to_dictionary() for run in all_runs(client)]


def test_an_interrupted_study_is_marked_and_resumes_to_the_same_tables(client, fits):
    run_id = stopped(fits, 8)
    assert client.get_run(run_id).info.status == "KILLED"
    assert "without x3" in summarize(run_id).missing
    kept = children(client, run_id)
    found = study(resume=run_id)
    assert_same(found.importance, study(track=False).importance)
    assert client.get_run(run_id).info.status == "FINISHED"
    now = children(client, run_id)
    assert (len(kept), len(now)) == (3, 5)
    assert all(now[name].info.run_id == run.info.run_id for name, run in kept.items())


def test_nine_tenths_done_leaves_a_tenth_of_the_fits_and_the_base(store, fits):
    found = study(data=table(20))
    for name in ("without x3", "without x17"):
        store.update_run(children(store, found.run_id)[name].info.run_id, status="RUNNING")
    fits.count = 0
    assert_same(study(data=table(20), resume=found.run_id).importance, found.importance)
    assert fits.count == 2 * (2 + 1)
    assert len(children(store, found.run_id)) == 21


def test_resuming_a_finished_study_changes_nothing(client, fits):
    found = study()
    before, fits.count = snapshot(client), 0
    assert_same(study(resume=found.run_id).importance, found.importance)
    assert (snapshot(client), fits.count) == (before, 0)


def test_a_change_is_refused_by_name_and_touches_nothing(store, fits):
    X, y = table(rows=10_050)
    run_id = stopped(fits, 6, data=(X, y))
    before, edited = snapshot(store), X.copy()
    edited.iloc[-1, 2] += 1e-9
    for said, change in {
        "the features' names or values": {"data": (edited, y)},
        "the target": {"data": (X, -y)},
        "the folds": {"cv": 3},
        "the model": {"model": Watched(alpha=2)},
        "the metrics": {"scoring": "r2"},
        "the groups": {"feature_groups": {"pair": ["x0", "x1"]}},
        "the tolerance": {"tolerance": 0.3},
    }.items():
        with pytest.raises(InputError, match=said):
            study(**{"data": (X, y), "resume": run_id} | change)
    assert snapshot(store) == before


def test_a_model_whose_code_has_changed_is_refused_by_its_scores(store, fits, monkeypatch):
    run_id, predict = stopped(fits, 6), Watched.predict
    monkeypatch.setattr(Watched, "predict", lambda self, X: 1.001 * predict(self, X))
    with pytest.raises(InputError, match="the base's scores"):
        study(resume=run_id)


def test_a_failed_child_is_tried_again_and_a_second_copy_is_deleted(store, fits, monkeypatch):
    write = journal.write_child
    fits.at[3] = lambda: 1 / 0
    with monkeypatch.context() as patch:
        patch.setattr(journal, "write_child", lambda *child: write(*child) and write(*child))
        failed = study()
    assert [name for name, _ in failed.failures] == ["without x0"]
    assert_same(study(resume=failed.run_id).importance, study(track=False).importance)
    assert [run.info.status for run in children(store, failed.run_id).values()] == ["FINISHED"] * 5


@pytest.mark.parametrize("run", [study, elimination])
def test_no_run_is_ended_before_all_its_files_are_written(client, monkeypatch, run):
    seen, repository = [], runs._repository

    def watched(opened, target):
        ids = target.info.run_id, target.data.tags.get("mlflow.parentRunId")
        seen.extend(each.info.status for each in all_runs(client) if each.info.run_id in ids)
        return repository(opened, target)

    monkeypatch.setattr(runs, "_repository", watched)
    assert client.get_run(run().run_id).info.status == "FINISHED"
    assert set(seen) == {"RUNNING"}


@pytest.mark.parametrize("taken", [True, False])
def test_a_driver_that_wakes_stops_only_if_another_machine_took_over(store, fits, monkeypatch, taken):
    write, before = journal.write_child, []

    def sleep_after_the_base(place, child):
        run_id = write(place, child)
        if child.role == "base":
            monkeypatch.setattr(lease, "_machine", lambda: "elsewhere")
            with pytest.raises(InputError, match="another process"):
                lease.check_free(store.get_run(place.parent_id))
            monkeypatch.setattr(lease, "time", SimpleNamespace(time=lambda: time.time() + 100))
            if taken:
                lease.Lease(place.store).claim(store.get_run(place.parent_id))
            before.extend(snapshot(store))
        return run_id

    monkeypatch.setattr(journal, "write_child", sleep_after_the_base)
    if taken:
        with pytest.raises(StoppedError, match="took over"):
            study()
        assert snapshot(store) == before
    else:
        assert study().complete


def test_a_study_that_lost_its_fingerprints_is_not_resumed(store, fits):
    run_id = stopped(fits, 6)
    Path("mlruns", run_id, "artifacts", "study.json").unlink()
    with pytest.raises(InputError, match=r"no study\.json"):
        study(resume=run_id)


def test_of_two_resumes_at_once_one_is_refused(client, fits, monkeypatch):
    run_id = stopped(fits, 6)
    together, refused, claim = threading.Barrier(2), threading.Event(), journal.Lease.claim

    def claim_together(lease, run):
        together.wait(30)
        claim(lease, run)
        refused.wait(10)

    def second():
        try:
            with journal.Journal.resume(open_store(None), run_id):
                return "let in"
        except InputError as error:
            refused.set()
            return str(error)

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(journal.Lease, "claim", claim_together)
        outcomes = sorted(each.result() for each in [pool.submit(second), pool.submit(second)])
    assert [outcome[:15] for outcome in outcomes] == ["another process", "let in"]
    assert study(resume=run_id).complete
    assert len(children(client, run_id)) == 5


def test_a_running_study_cannot_be_resumed_from_another_process(store, fits):
    code = "import sys; from featimp_mlflow.tracking import lease, runs, store as s;"
    code += "lease.check_free(runs.get(s.open_store(None), sys.argv[1]))"
    said = []

    def other():
        [run] = [run for run in all_runs(store) if run.data.tags["featimp.role"] == "study"]
        said.append(subprocess.run([sys.executable, "-c", code, run.info.run_id], capture_output=True).stderr)

    fits.at[4] = other
    assert study().complete
    assert b"another process is working" in said[0]


@pytest.mark.parametrize("name", ["study.json", "fold_scores.json", "MLmodel", "report.html"])
def test_a_full_disk_stops_the_study_and_it_resumes(store, monkeypatch, name):
    def full(write):
        def guarded(repository, source, *rest):
            write(repository, source, *rest)
            for path in Path(repository.artifact_dir).glob(name):
                path.write_bytes(path.read_bytes()[:20])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        return guarded

    options = {"model": Ridge(), "data": table(2), "models": "base" if name == "MLmodel" else "none"}
    with monkeypatch.context() as patch, pytest.raises(StoppedError, match="No space left") as caught:
        for method in ("log_artifact", "log_artifacts"):
            patch.setattr(LocalArtifactRepository, method, full(getattr(LocalArtifactRepository, method)))
        study(**options)
    run_id = caught.value.run_id
    assert store.get_run(run_id).info.status == "FAILED"
    found = study(**options, resume=run_id)
    assert_same(found.importance, study(**options, track=False).importance)
    assert [run.info.status for run in children(store, run_id).values()] == ["FINISHED"] * 3
    assert len(store.search_logged_models([found.location.experiment_id])) == (name == "MLmodel")


def test_a_full_database_is_named_in_a_few_words_and_the_study_resumes(store, fits):
    def cap(connection, *rest):
        connection.execute("PRAGMA max_page_count = 1")

    fits.at[4] = lambda: event.listen(Pool, "checkout", cap)
    try:
        with pytest.raises(StoppedError, match=r"\(OperationalError: database or disk is full\)") as caught:
            study(data=table(20))
    finally:
        event.remove(Pool, "checkout", cap)
    store._tracking_client.store.engine.dispose()
    found = study(data=table(20), resume=caught.value.run_id)
    assert_same(found.importance, study(data=table(20), track=False).importance)
    assert len(children(store, found.run_id)) == 21


def test_a_full_disk_in_summarize_is_one_message(store, featimp, monkeypatch):
    def full(*given):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run_id = study().run_id
    monkeypatch.setattr(summarizer, "write_files", full)
    done = featimp("summarize", run_id)
    assert done.returncode == 1
    assert "No space left" in done.stderr


def test_an_interrupted_elimination_resumes_to_the_same_path(client, fits):
    run_id = stopped(fits, 26, elimination)
    assert len(children(client, run_id)) == 2
    assert not summarize(run_id).complete
    found, expected = elimination(resume=run_id), elimination(track=False)
    assert_same(found.path, expected.path)
    assert_same(found.test, expected.test)
    assert len(children(client, run_id)) == 4
    assert_same(summarize(run_id).path, found.path)


def test_an_elimination_goes_back_to_the_round_of_a_failure_that_has_passed(store, fits):
    fits.at[18] = lambda: 1 / 0
    failed = elimination()
    assert [name[:7] for name, _ in failed.failures] == ["round 2"]
    found = elimination(resume=failed.run_id)
    assert found.complete
    assert_same(found.path, elimination(track=False).path)
    assert found.path["run_id"][1] == failed.path["run_id"][1]
    assert len(children(store, found.run_id)) == 4


def test_an_elimination_keeps_the_rounds_whose_failure_recurs(store):
    failed = elimination(needs="x0")
    assert failed.failures
    assert elimination(needs="x0", resume=failed.run_id).path.equals(failed.path)


@pytest.mark.parametrize("command", [[], ["eliminate"]])
def test_the_printed_command_resumes(store, featimp, monkeypatch, command):
    write, written = journal.write_child, []

    def once(place, child):
        written.append(child)
        return interrupt() if len(written) == 2 else write(place, child)

    monkeypatch.setattr(journal, "write_child", once)
    done = featimp(*command, "data=iris", "tracking.models=none")
    assert done.returncode == 130
    words = done.stderr.splitlines()[-1].split()
    assert words[:2] == ["featimp", "resume"]
    assert featimp(*words[1:]).returncode == 0
    found = summarize(words[2])
    assert featimp(*command, "data=iris", "tracking.models=none", "tracking.run_name=whole").returncode == 0
    [whole] = [summarize(run.info.run_id) for run in all_runs(store) if run.info.run_name == "whole"]
    name = "path" if command else "importance"
    assert_same(getattr(found, name), getattr(whole, name))


def test_seeded_kills_of_the_real_command_end_in_the_same_tables():
    script = Path(__file__).parents[2] / "benchmarks" / "kills.py"
    done = subprocess.run([sys.executable, script, "3"], capture_output=True, text=True)
    assert "3 of 3 kills" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("changed", ["the metrics", "the settings of the odds ratios"])
def test_a_finished_study_is_not_given_back_for_another_question(store, changed):
    X, y = table()
    X = X.assign(x2=X["x2"] > 0, x3=X["x3"] > 0).astype(float)

    def ask(beta=1, interval="auto", **options):
        scoring = make_scorer(fbeta_score, beta=beta)
        return study(
            LogisticRegression(),
            (X, y > 0),
            scoring=scoring,
            odds={"interval": interval, "categorical": X.columns[2:]},
            **options,
        )

    first = ask()
    assert_same(ask(resume=first.run_id).importance, first.importance)
    with pytest.raises(InputError, match=f"has changed: {changed}"):
        ask(resume=first.run_id, **({"beta": 2} if changed == "the metrics" else {"interval": "profile"}))
