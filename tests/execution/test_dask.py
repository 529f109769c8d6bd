import os
import socket

import joblib
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from distributed.comm import CommClosedError
from execution.workers import Fragile, pids, table

from featimp_mlflow import ablate, eliminate, summarize
from featimp_mlflow.execution import cluster as ours

pytestmark = pytest.mark.shares("dask")
QUICK = {"cv": 2, "track": False, "progress": False}


def local_cluster(workers):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    return LocalCluster(n_workers=workers, threads_per_worker=1, **options)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as running:
        yield running


@pytest.fixture
def scattered(monkeypatch):
    """The types of what is sent to every worker."""
    sent, scatter = [], Client.scatter

    def spy(client, parcels, **options):
        sent.extend(type(parcel.value).__name__ for parcel in parcels)
        return scatter(client, parcels, **options)

    monkeypatch.setattr(Client, "scatter", spy)
    return sent


def assert_local(found):
    expected = ablate(Fragile(), *table(), n_jobs=1, **QUICK)
    pd.testing.assert_frame_equal(found.importance, expected.importance, check_exact=True)


def test_inside_a_client_the_workers_get_the_data_once_and_do_the_fits(cluster, tmp_path, scattered):
    with Client(cluster) as client:
        found = ablate(Fragile(tmp_path), *table(), **QUICK)
        assert pids(tmp_path) <= set(client.run(os.getpid).values())
        assert not any(client.run(lambda: "mlflow" in __import__("sys").modules).values())
    assert pids(tmp_path)
    assert scattered.count("Job") == 1
    assert_local(found)


def test_joblibs_dask_back_end_is_used(cluster, tmp_path):
    with Client(cluster) as client, joblib.parallel_config("dask"):
        found = ablate(Fragile(tmp_path), *table(), **QUICK)
        assert pids(tmp_path) & set(client.run(os.getpid).values())
    assert_local(found)


def test_an_elimination_sends_no_table_for_a_round_and_equals_the_local_one(cluster, scattered):
    with Client(cluster):
        found = eliminate(Fragile(), *table(), test=0, **QUICK)
    assert scattered.count("Job") == 1
    expected = eliminate(Fragile(), *table(), test=0, n_jobs=1, **QUICK)
    pd.testing.assert_frame_equal(found.path, expected.path, check_exact=True)


def test_compute_dask_equals_the_local_command(cluster, store, featimp, scattered, monkeypatch):
    monkeypatch.setattr(ours, "_CONNECT_SECONDS", 60)
    for compute in ([], ["compute=dask", f"compute.address={cluster.scheduler_address}"]):
        assert featimp("data=iris", *compute).returncode == 0
    assert scattered.count("Job") == 1
    remote, local = (
        summarize(run.info.run_id) for run in store.search_runs(["1"], "tags.`featimp.role` = 'study'")
    )
    pd.testing.assert_frame_equal(*(each.importance.drop(columns="run_id") for each in (remote, local)))
    pd.testing.assert_frame_equal(remote.odds_ratios, local.odds_ratios)


def test_an_absent_scheduler_is_one_message_and_no_run(store, featimp, monkeypatch):
    monkeypatch.setattr(ours, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = featimp(
            "data=iris", "compute=dask", f"compute.address=tcp://127.0.0.1:{closed.getsockname()[1]}"
        )
    assert done.returncode == 2
    assert "dask scheduler" in done.stderr
    assert not store.search_runs(["1"])


@pytest.mark.parametrize("error", [CommClosedError, ValueError])
def test_a_worker_that_dies_as_the_table_is_sent_does_not_stop_the_study(cluster, monkeypatch, error):
    scatter = Client.scatter

    def once(client, *given, **options):
        monkeypatch.setattr(Client, "scatter", scatter)
        raise error

    monkeypatch.setattr(Client, "scatter", once)
    with Client(cluster):
        found = ablate(Fragile(), *table(), **QUICK)
    assert_local(found)


def test_a_lost_workers_subsets_run_again_elsewhere(cluster, tmp_path):
    with Client(cluster):
        found = ablate(Fragile(tmp_path, "dies once"), *table(), **QUICK)
    assert (tmp_path / "met").exists()
    assert_local(found)


def test_a_table_that_the_cluster_has_lost_is_sent_again(cluster, scattered, monkeypatch):
    submit, tasks = Client.submit, []

    def lose_the_table(client, task, own, job, *shared, **options):
        tasks.append(submit(client, task, own, job, *shared, **options))
        if len(tasks) == 3:
            client.cancel([job, tasks[-1]])
        return tasks[-1]

    monkeypatch.setattr(Client, "submit", lose_the_table)
    with Client(cluster):
        found = ablate(Fragile(), *table(), **QUICK)
    assert scattered.count("Job") == 2
    assert_local(found)


def test_a_subset_that_kills_any_worker_fails_alone(tmp_path):
    # Each fold kills two: with other subsets, then alone. Dask does not always restart a killed worker.
    with local_cluster(6) as cluster, Client(cluster):
        cluster.scheduler.allowed_failures = 0
        found = ablate(Fragile(tmp_path, "dies"), *table(), **QUICK)
    assert [name for name, _ in found.failures] == ["without x2"]
