"""A logged model and the file that it is given must mean the same by each cell."""

import io
import json
import os
import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc.scoring_server import infer_and_parse_data, parse_csv_input
from pandas.testing import assert_frame_equal
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from tracking.cases import model_store

from featimp_mlflow import read_table
from featimp_mlflow.cli.schema import Config
from featimp_mlflow.cli.source import Source
from featimp_mlflow.errors import InputError
from featimp_mlflow.tracking.models import log_model

# Each cell as the file has it, and what it adds to the target.
CELLS = {
    "zip": {"02134": 1, "10001": 2, "00501": 4, "": 8},
    "plan": {"Gold": 1, "gold ": 1, "GOLD": 1, "basic": 3, "None": 9},
    "town": {"Köln": 1, "Oslo": 2, "?": 5, "": 5},
    "off": {"5%": 5, "10%": 10, "0%": 0},
    "price": {"$1,200.50": 12.005, "$300": 3},
    "day": {"01/02/2024": 31, "25/01/2024": 24, "03/01/2024": 2},
    "power": {"1.5": 1.5, "3": 3, "4": 4, "?": 7, "refused": 7},
    "ratio": {"0.5": 0.5, "2": 2, "3": 3, "inf": 6},
    "auto": {"true": 1, "false": 2, "": 7},
    "grade": {"1": 5, "2": 1, "3": 4},
    "shop": {"north": 1, "south": 2},
    "rooms": {"1": 1, "2": 2, "": 9},
    "visits": {"1": 1, "2": 2},
}
rng = np.random.default_rng(0)
FILE = pd.DataFrame({name: rng.choice(list(cells), 200) for name, cells in CELLS.items()})
Y = sum(FILE[name].map(cells) for name, cells in CELLS.items()).to_numpy()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return model_store(tmp_path_factory.mktemp("store"))


@pytest.fixture
def run_id(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    FILE.assign(y=Y).to_csv("t.csv", index=False)
    return client.create_run(client.get_experiment_by_name("models").experiment_id).info.run_id


def source(uri=None):
    config = Config()
    config.data.path, config.data.target = "t.csv", "y"
    if uri:
        config.model.name, config.model.uri = "logged", uri
    else:
        config.model.name, config.model.params = "linear", {"alpha": 1e-9}
        config.data.categorical = ["grade"]
    return Source(config)


def log_built_in(client, run_id):
    built_in = source()
    chosen = built_in.choose()
    X, y = chosen.data.X, chosen.data.y
    return log_model(client, run_id, chosen.model.fit(X, y), X, built_in.dataset.rereading)


@pytest.fixture
def uri(client, run_id):
    return log_built_in(client, run_id)


def test_a_built_in_model_takes_its_file_from_any_reader(uri):
    model = mlflow.pyfunc.load_model(uri)
    schema, raw = model.metadata.get_input_schema(), pd.read_csv("t.csv")
    request = {"dataframe_records": json.loads(raw.to_json(orient="records"))}
    served = infer_and_parse_data(request, schema).fillna({"ratio": np.inf})
    for table in (raw, read_table("t.csv"), parse_csv_input("t.csv", schema), served):
        np.testing.assert_allclose(model.predict(table.drop(columns="y")), Y, atol=1e-4)
    assert {spec.name for spec in schema if hasattr(spec.type, "name")} == {"shop", "visits"}


def test_the_model_that_the_command_logs_takes_the_raw_file(client, run_id, featimp):
    words = ["data.path=t.csv", "data.target=y", "data.categorical=[grade]", "model.params.alpha=1e-9"]
    assert featimp(*words, "tracking.experiment=command").returncode == 0
    [logged] = client.search_logged_models([client.get_experiment_by_name("command").experiment_id])
    predicted = mlflow.pyfunc.load_model(logged.model_uri).predict(pd.read_csv("t.csv").drop(columns="y"))
    np.testing.assert_allclose(predicted, Y, atol=1e-4)


def test_one_row_is_read_as_it_was_among_all(uri):
    model = mlflow.pyfunc.load_model(uri)
    for row in range(12):
        alone = pd.read_csv(io.StringIO(FILE[row : row + 1].to_csv(index=False)))
        assert model.predict(alone)[0] == pytest.approx(Y[row], abs=1e-4)


def test_the_reading_needs_no_part_of_this_package(uri):
    script = (
        "import sys; sys.modules['featimp_mlflow'] = None\n"
        "import mlflow, pandas\n"
        "table = pandas.read_csv('t.csv')\n"
        f"print(abs(table.pop('y') - mlflow.pyfunc.load_model({uri!r}).predict(table)).max())"
    )
    done = subprocess.run([sys.executable, "-c", script], env=os.environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) < 1e-4


@pytest.mark.parametrize(("name", "cell"), [("off", "some"), ("day", "01/25/2024")])
def test_a_cell_that_the_study_could_not_have_read_is_refused(uri, name, cell):
    with pytest.raises(ValueError, match=f"column '{name}' holds"):
        mlflow.pyfunc.load_model(uri).predict(pd.read_csv("t.csv").assign(**{name: cell}))


def test_codes_that_pandas_has_merged_are_refused(client, run_id):
    FILE.assign(zip=["007", "7"] * 100, y=Y).to_csv("t.csv", index=False)
    with pytest.raises(ValueError, match="could be the level '007' or '7'"):
        mlflow.pyfunc.load_model(log_built_in(client, run_id)).predict(pd.read_csv("t.csv"))


def test_a_study_of_a_built_in_model_reads_the_file_as_the_first_did(uri):
    FILE.assign(plan=FILE.plan.replace(["Gold", "GOLD"], "gOLD"), y=Y).to_csv("t.csv", index=False)
    again = source(uri)
    np.testing.assert_allclose(again.logged.model.predict(again.choose().data.X), Y, atol=1e-4)
    FILE.assign(off="some", y=Y).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match="'off' holds 'some'"):
        source(uri)


@pytest.mark.parametrize("searched", [False, True])
def test_a_model_without_a_signature_gets_the_text_that_it_learned(client, run_id, searched):
    X = pd.read_csv("t.csv", dtype={"zip": "str"})[["off", "zip", "day", "grade", "visits"]]
    bins = FunctionTransformer(lambda numbers: np.where(numbers > 1, "many", "few"))
    branches = [
        ("text", make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder()), ["zip", "off", "day"]),
        ("numbers", OneHotEncoder(), ["grade"]),
        ("bins", make_pipeline(bins, OneHotEncoder()), ["visits"]),
    ]
    model = make_pipeline(ColumnTransformer(branches), Ridge())
    model = GridSearchCV(model, {"ridge__alpha": [1]}, cv=2) if searched else model
    mlflow.sklearn.save_model(
        model.fit(X, Y), "saved", pip_requirements=[], serialization_format="cloudpickle"
    )
    client.log_artifacts(run_id, "saved", "model")
    assert_frame_equal(source(f"runs:/{run_id}/model").dataset.X, X)
