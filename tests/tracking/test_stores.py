import base64
import shutil
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sklearn.linear_model import Ridge
from tracking.cases import Watched, all_runs, artifact, assert_same, children, study, table

from featimp_mlflow import summarize
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError
from featimp_mlflow.tracking import journal
from featimp_mlflow.tracking import store as stores


def test_four_commands_at_once_in_an_empty_folder_all_succeed(tmp_path):
    command = [
        sys.executable,
        "-m",
        "featimp_mlflow",
        "data=iris",
        "tracking.models=none",
        "odds.enabled=false",
    ]
    started = [subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) for _ in range(4)]
    assert [(each.communicate()[1], each.returncode) for each in started] == [(b"", 0)] * 4
    assert {path.name for path in tmp_path.iterdir()} == {"mlflow.db", "mlruns"}
    runs = all_runs(MlflowClient(f"sqlite:///{tmp_path}/mlflow.db"))
    assert [run.info.status for run in runs if run.data.tags["featimp.role"] == "study"] == ["FINISHED"] * 4


def test_artifacts_lie_beside_the_database_and_follow_it_when_it_is_moved(store):
    Path("old").mkdir()
    shutil.move("mlflow.db", "old")
    found = study(tracking_uri="old/mlflow.db")
    shutil.move("old", "new place")
    assert_same(summarize(found.run_id, tracking_uri="new place/mlflow.db").importance, found.importance)
    later = study(tracking_uri="new place/mlflow.db")
    assert [path.name for path in Path().iterdir()] == ["new place"]
    assert Path("new place", "mlruns", later.run_id, "artifacts", "importance.csv").exists()


def test_a_deleted_store_is_named_and_made_again(store):
    found = study()
    Path("mlflow.db").unlink()
    with pytest.raises(InputError, match="there is no store at"):
        summarize(found.run_id)
    assert not Path("mlflow.db").exists()
    assert study().run_id.encode() in Path("mlflow.db").read_bytes()
    with pytest.raises(InputError, match="there is no run"):
        summarize(found.run_id)


def test_a_deleted_experiment_is_refused_before_any_fit(store, fits):
    store.delete_experiment(store.create_experiment("featimp"))
    with pytest.raises(InputError, match="mlflow experiments restore"):
        study()
    assert fits.count == 0


def test_losing_the_race_to_create_the_experiment_is_no_error(store, monkeypatch):
    create = MlflowClient.create_experiment
    monkeypatch.setattr(MlflowClient, "create_experiment", lambda *given: create(*given) and create(*given))
    place = stores.find_place(stores.open_store(None), "raced", None)
    assert store.get_experiment(place.experiment_id).name == "raced"


def test_losing_the_race_to_create_the_data_set_is_no_error(store, monkeypatch):
    log = MlflowClient.log_inputs

    def lose(*given):
        monkeypatch.setattr(MlflowClient, "log_inputs", log)
        raise MlflowException("UNIQUE constraint failed: datasets.experiment_id")

    monkeypatch.setattr(MlflowClient, "log_inputs", lose)
    assert len(store.get_run(study().run_id).inputs.dataset_inputs) == 1


class Refusing(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(self.server.status)


@pytest.mark.parametrize("fault", [401, 503, "closed", "silent", "database"])
def test_an_unusable_server_gets_one_message_quickly_before_any_fit(fits, monkeypatch, request, fault):
    monkeypatch.setattr(stores, "_ANSWER_SECONDS", 1)
    if isinstance(fault, int):
        mock = HTTPServer(("127.0.0.1", 0), Refusing)
        mock.status, listener = fault, mock.socket
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        request.addfinalizer(mock.shutdown)
    else:
        listener = socket.socket()
        listener.bind(("127.0.0.1", 0))
        if fault == "silent":
            listener.listen()
    scheme = "postgresql+psycopg2" if fault == "database" else "http"
    start = time.monotonic()
    with listener, pytest.raises(InputError, match="cannot be used") as caught:
        study(tracking_uri=f"{scheme}://ann:hunter2@127.0.0.1:{listener.getsockname()[1]}")
    assert time.monotonic() - start < 60, "it waited for MLflow's own retries"
    assert "hunter2" not in str(caught.value)
    assert fits.count == 0


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("postgresql://ann:p@ss/w@db:5432/x", "postgresql://***@db:5432/x"),
        ("https://t0ken@host/path", "https://***@host/path"),
        ("https://host/d.csv?sig=abc&page=2", "https://host/d.csv?sig=***&page=2"),
        ({"api_key": "k", "inner": [{"password": 12}]}, {"api_key": "***", "inner": [{"password": "***"}]}),
        ({"max_tokens": 5, "token_pattern": "a+"}, {"max_tokens": 5, "token_pattern": "a+"}),
        ("http://127.0.0.1:5000", "http://127.0.0.1:5000"),
    ],
)
def test_credentials_are_hidden_and_nothing_else(given, expected):
    assert redact(given) == expected


class Remote(Watched):
    def __init__(self, alpha=1.0, needs=None, api_key=None, endpoint=None):
        super().__init__(alpha, needs)
        self.api_key, self.endpoint = api_key, endpoint


@pytest.mark.shares("server")
def test_no_credential_reaches_the_store_a_report_or_the_terminal(served, server, featimp):
    uri = server.uri.replace("//", "//ann:hunter2@")
    model = Remote(needs="x1", api_key="hunter2", endpoint="https://ann:hunter2@example.invalid")
    found = study(model, tracking_uri=uri, tags={"token": "hunter2"}, models="base")
    done = featimp("data=iris", f"tracking.uri={uri}", "+tracking.tags.password=hunter2")
    assert done.returncode == 0
    seen = [done.stdout, done.stderr, repr(found), repr(found.location), str(all_runs(served))]
    seen += [str(served.search_logged_models([found.location.experiment_id]))]
    files = b"".join(path.read_bytes() for path in server.folder.rglob("*") if path.is_file())
    for secret in (b"hunter2", base64.b64encode(b"ann:hunter2")):
        assert secret not in "".join(seen).encode() + files


@pytest.mark.shares("server")
def test_a_restart_of_the_server_loses_and_doubles_nothing(served, server, monkeypatch):
    create, restart = MlflowClient.create_run, threading.Thread(target=server.start)

    def create_then_crash(client, *given, run_name, **named):
        if run_name == "without x2" and restart.ident is None:
            # As when the server stored the run but died before answering.
            create(client, *given, run_name=run_name, **named)
            server.kill()
            restart.start()
            raise MlflowException("('Connection aborted.', ConnectionResetError(104, 'reset by peer'))")
        return create(client, *given, run_name=run_name, **named)

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
    # Enough to outlast the time that the server is given to start.
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "9")
    monkeypatch.setattr(MlflowClient, "create_run", create_then_crash)
    found = study()
    restart.join()
    assert_same(found.importance, study(track=False).importance)
    assert [run.info.status for run in children(served, found.run_id).values()] == ["FINISHED"] * 5
    assert b"x2" in artifact(served, found.run_id, "importance.csv")


@pytest.mark.shares("server")
@pytest.mark.parametrize("call", ["log_inputs", "search_runs", "finalize_logged_model", "set_terminated"])
def test_an_answer_cut_short_loses_and_doubles_nothing(served, monkeypatch, call):
    real, cut = getattr(MlflowClient, call), set()

    def cut_short(client, about, *given, **named):
        answer = real(client, about, *given, **named)
        once = call != "set_terminated" or client.get_run(about).info.run_name
        if once not in cut:
            cut.add(once)
            raise MlflowException("('Connection broken: IncompleteRead(0 bytes read, 2 more expected)')")
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, call, cut_short)
        found = study(Ridge(), table(2), models="base")
    assert cut
    assert [run.info.status for run in children(served, found.run_id).values()] == ["FINISHED"] * 3
    assert served.get_run(found.run_id).info.status == "FINISHED"
    assert len(served.search_logged_models([found.location.experiment_id])) == 1


@pytest.mark.shares("server")
def test_children_go_to_a_server_side_by_side_and_a_model_waits_for_its_run(served, monkeypatch):
    overtaken, write = threading.Event(), journal.write_child

    def base_last(place, child):
        assert child.role != "base" or overtaken.wait(60)
        run_id = write(place, child)
        overtaken.set()
        return run_id

    monkeypatch.setattr(journal, "write_child", base_last)
    found = study(Ridge(), models="base")
    assert children(served, found.run_id)["base"].data.tags["featimp.model"].startswith("models:/")


def test_of_two_copies_of_the_base_the_one_with_the_model_is_kept(store, monkeypatch):
    write = journal.write_child
    monkeypatch.setattr(journal, "write_child", lambda *child: write(*child) and write(*child))
    found = study(Ridge(), models="base")
    assert children(store, found.run_id)["base"].data.tags["featimp.model"].startswith("models:/")


@pytest.mark.shares("server")
def test_a_child_takes_three_calls_to_a_server(served, monkeypatch):
    written, calls, write = [], [], journal.write_child
    monkeypatch.setattr(journal, "write_child", lambda *child: written.append(child) or write(*child))
    study(data=table(2))
    place, child = written[-1]

    class Spy:
        def __getattr__(self, name):
            calls.append(name)
            return getattr(served, name)

    write(stores.Place(stores.Store(Spy(), place.store.uri), place.experiment_id), child)
    assert [name for name in calls if name[0] != "_"] == ["create_run", "log_batch", "set_terminated"]
