import json
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from mlflow.pyfunc.scoring_server import infer_and_parse_data
from models.awkward import TASKS, awkward_table
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tracking.cases import model_store

from featimp_mlflow.errors import InputError
from featimp_mlflow.models.presets import PRESETS, build_preset
from featimp_mlflow.models.steps import SampleSDScaler
from featimp_mlflow.tracking.models import UnsavableModel, link_model, load_logged, log_model

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
Y = X["a"].to_numpy()
RIDGE = Ridge(alpha=3).fit(X, Y)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return model_store(tmp_path_factory.mktemp("store"))


@pytest.fixture
def run_id(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return client.create_run(client.get_experiment_by_name("models").experiment_id).info.run_id


@pytest.fixture
def pyfunc(client, monkeypatch):
    """Load as a user would, with the store named in the environment."""

    def load(uri):
        with monkeypatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
            return mlflow.pyfunc.load_model(uri)

    return load


def fitted_preset(name, task):
    table, y = awkward_table(task)
    few = {"gradient_boosting": {"max_iter": 5}} | {
        key: {"n_estimators": 5} for key in ("random_forest", "lightgbm", "xgboost")
    }
    return build_preset(name, task, table, few.get(name, {})).fit(table[:120], y[:120]), table


def log_as_artifacts(client, run_id, flavour, model):
    """Store a model as MLflow 2 did."""
    flavour.save_model(model, "saved", pip_requirements=[])
    client.log_artifacts(run_id, "saved", "old/model")
    return f"runs:/{run_id}/old/model"


@pytest.mark.parametrize("task", TASKS[1:])
@pytest.mark.parametrize("name", PRESETS)
def test_preset_predicts_the_same_through_pyfunc(client, run_id, pyfunc, name, task):
    model, table = fitted_preset(name, task)
    loaded = pyfunc(log_model(client, run_id, model, table[:120]))
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    assert loaded.metadata.get_input_schema().input_names() == list(table)


def test_models_load_where_this_package_cannot_be_imported(client, run_id):
    booster, table = fitted_preset("xgboost", "multiclass")
    scaled = make_pipeline(SampleSDScaler(), FunctionTransformer(lambda x: x**2), Ridge()).fit(X, Y)
    other = client.create_run(client.get_run(run_id).info.experiment_id).info.run_id
    uri = log_model(client, other, booster, table)
    log_model(client, run_id, scaled, X)
    cases = [(uri, table, booster.predict(table)), (f"runs:/{run_id}/model", X, scaled.predict(X))]
    pd.to_pickle(cases, "cases.pkl")
    script = (
        "import sys; sys.modules['featimp_mlflow'] = None\n"
        "import mlflow, pandas\n"
        "for uri, X, expected in pandas.read_pickle('cases.pkl'):\n"
        "    print((mlflow.pyfunc.load_model(uri).predict(X) == expected).all())"
    )
    environment = {**os.environ, "MLFLOW_TRACKING_URI": client.tracking_uri}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True"], done.stderr
    assert "WARNING" not in done.stderr


@pytest.mark.parametrize(
    "table",
    [
        X.to_numpy(),
        X.to_numpy("float32"),
        X.to_numpy(object),
        sparse.csr_matrix(X),
        X.set_axis([5, 2], axis=1),
    ],
)
def test_tables_without_names_go_through_pyfunc(client, run_id, pyfunc, table):
    model = Ridge().fit(table, Y)
    uri = log_model(client, run_id, model, table)
    np.testing.assert_allclose(pyfunc(uri).predict(table), model.predict(table))
    assert load_logged(client, uri).columns is None


def test_model_that_reads_category_codes_gets_them_back(client, run_id, pyfunc):
    table = pd.DataFrame({"size": pd.Categorical(["S", "M", "L"] * 20, ["S", "M", "L"])})
    codes = FunctionTransformer(lambda frame: frame["size"].cat.codes.to_frame())
    model = make_pipeline(codes, Ridge(alpha=1e-9)).fit(table, [0, 1, 2] * 20)
    uri = log_model(client, run_id, model, table)
    np.testing.assert_allclose(pyfunc(uri).predict(pd.DataFrame({"size": ["L", "M", "A"]})), [2, 1, 3])
    assert list(load_logged(client, uri).model.named_steps) == list(model.named_steps)


def test_null_in_a_served_request_is_the_blank_level(client, run_id, pyfunc):
    table = pd.DataFrame({"city": ["a", "b", None] * 20, "grade": pd.Categorical(["x", "y"] * 30)})
    model = build_preset("linear", "regression", table, {"alpha": 1e-9}).fit(table, [1, 2, 30] * 20)
    loaded = pyfunc(log_model(client, run_id, model, table))
    request = json.dumps({"dataframe_records": [{"city": None, "grade": "x"}]})
    rows = infer_and_parse_data(json.loads(request), loaded.metadata.get_input_schema())
    assert loaded.predict(rows)[0] == pytest.approx(30, abs=1e-3)


@pytest.mark.filterwarnings("error")
def test_logging_from_a_thread_is_silent_and_leaves_global_state(client, run_id, capfd, caplog, monkeypatch):
    def state():
        ids = mlflow.get_active_model_id(), mlflow.last_logged_model(), mlflow.active_run()
        return *ids, mlflow.get_tracking_uri(), dict(os.environ), os.listdir()

    monkeypatch.setattr(logging.getLogger("mlflow"), "propagate", True)
    model, table = fitted_preset("linear", "binary")
    before = state()
    with ThreadPoolExecutor() as pool:
        uri = pool.submit(log_model, client, run_id, model, table).result()
    load_logged(client, uri)
    assert state() == before
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


def test_logged_model_is_an_output_of_the_run_and_holds_no_example_or_address(client, run_id):
    uri = log_model(client, run_id, lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(X, Y), X)
    (output,) = client.get_run(run_id).outputs.model_outputs
    logged = client.get_logged_model(output.model_id)
    assert (logged.model_uri, logged.source_run_id, logged.status) == (uri, run_id, "READY")
    folder = Path(logged.artifact_location.removeprefix("file://"))
    files = {"MLmodel", "model.pkl", "requirements.txt", "conda.yaml", "python_env.yaml"}
    assert set(os.listdir(folder)) == files
    assert ":/" not in (folder / "MLmodel").read_text()
    pins = (folder / "requirements.txt").read_text().split()
    assert {f"lightgbm=={lightgbm.__version__}", f"pandas=={pd.__version__}"} <= set(pins)


def test_model_that_cannot_be_pickled_leaves_no_logged_model(client, run_id):
    model = Ridge().fit(X, Y)
    model.pending_ = (row for row in X)
    with pytest.raises(UnsavableModel, match="pickle"):
        log_model(client, run_id, model, X)
    found = client.search_logged_models([client.get_run(run_id).info.experiment_id])
    assert run_id not in [logged.source_run_id for logged in found]


def test_every_form_of_uri_resolves_in_the_clients_store(client, run_id, monkeypatch):
    uri = log_model(client, run_id, RIDGE, X)
    client.create_registered_model("churn")
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
        client.create_model_version("churn", uri)
        client.create_model_version("churn", f"runs:/{run_id}/model")
    client.set_registered_model_alias("churn", "best", "1")
    registered = ["models:/churn/1", "models:/churn/2", "models:/churn@best", "models:/churn/latest"]
    for form in [uri, f"runs:/{run_id}/model", *registered]:
        logged = load_logged(client, form)
        np.testing.assert_array_equal(logged.model.coef_, RIDGE.coef_)
        assert (logged.columns, f"models:/{logged.model_id}", logged.run_id) == (("a", "b"), uri, run_id)
    assert os.listdir() == []


def test_loaded_model_is_linked_as_an_input(client, run_id):
    logged = load_logged(client, log_model(client, run_id, RIDGE, X))
    study = client.create_run(client.get_run(run_id).info.experiment_id).info.run_id
    link_model(client, study, logged)
    link_model(client, study, logged)
    assert [model.model_id for model in client.get_run(study).inputs.model_inputs] == [logged.model_id]


@pytest.mark.parametrize(
    ("flavour", "model"),
    [
        ("sklearn", Ridge(alpha=3)),
        ("lightgbm", lightgbm.LGBMRegressor(n_estimators=7, max_depth=2, verbose=-1)),
        ("xgboost", xgboost.XGBRegressor(n_estimators=7, max_depth=2, learning_rate=0.5)),
    ],
)
def test_model_saved_by_mlflow_keeps_its_recipe(client, run_id, flavour, model):
    for key, value in model.get_params().items():
        client.log_param(run_id, key, value)
    uri = log_as_artifacts(client, run_id, getattr(mlflow, flavour), model.fit(X, Y))
    logged = load_logged(client, uri)
    assert (logged.columns, logged.model_id, logged.run_id) == (("a", "b"), None, run_id)
    np.testing.assert_array_equal(logged.model.predict(X), model.predict(X))
    np.testing.assert_allclose(clone(logged.model).fit(X, Y).predict(X), model.predict(X), rtol=1e-6)


def test_xgboost_file_without_recorded_hyperparameters_is_refused(client, run_id):
    model = xgboost.XGBRegressor(n_estimators=2, max_depth=2).fit(X, Y)
    with pytest.raises(InputError, match="drops the hyperparameters"):
        load_logged(client, log_as_artifacts(client, run_id, mlflow.xgboost, model))


def test_early_stopped_xgboost_model_retrains_with_the_trees_that_it_uses(client, run_id):
    labels = (Y > 0).astype(int)
    model = xgboost.XGBClassifier(early_stopping_rounds=3, max_depth=2)
    model.fit(X, labels, eval_set=[(X, 1 - labels)], verbose=False)
    for key, value in model.get_params().items():
        client.log_param(run_id, key, value)
    logged = load_logged(client, log_as_artifacts(client, run_id, mlflow.xgboost, model))
    retrained = clone(logged.model).fit(X, labels)
    np.testing.assert_allclose(retrained.predict_proba(X), model.predict_proba(X), rtol=1e-6)


def test_password_in_the_stores_error_is_left_out(client, monkeypatch):
    def refuse(*key):
        raise mlflow.MlflowException("API request to http://me:hunter2@127.0.0.1/api failed")

    monkeypatch.setattr(client, "get_model_version", refuse)
    with pytest.raises(InputError, match=r"http://\*\*\*@127\.0\.0\.1/api failed"):
        load_logged(client, "models:/churn/1")


def test_bare_booster_is_refused(client, run_id):
    booster = xgboost.train({}, xgboost.DMatrix(X, Y), 1)
    with pytest.raises(InputError, match="holds a Booster"):
        load_logged(client, log_as_artifacts(client, run_id, mlflow.xgboost, booster))


def test_other_flavour_is_refused(client, run_id):
    client.log_text(run_id, "flavors: {pytorch: {}, python_function: {}}", "net/MLmodel")
    with pytest.raises(InputError, match="only the flavours pytorch"):
        load_logged(client, f"runs:/{run_id}/net")


@pytest.mark.parametrize(
    "uri",
    [
        "churn",
        "models:/",
        "models:/gone/1",
        "models:/gone@best",
        "models:/m-0",
        "runs:/0/model",
        "runs:/{}/x",
    ],
)
def test_missing_model_is_refused_with_the_way_out(client, run_id, uri):
    with pytest.raises(InputError, match=r"model\.uri"):
        load_logged(client, uri.format(run_id))
    assert os.listdir() == []
