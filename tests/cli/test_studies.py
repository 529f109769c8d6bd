import shlex
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from featimp_mlflow import summarize

PIPELINE = """
model:
  _target_: sklearn.pipeline.Pipeline
  steps:
    - - prepare
      - _target_: sklearn.compose.ColumnTransformer
        remainder: {_target_: sklearn.preprocessing.MinMaxScaler, feature_range: [-1, 1]}
        transformers:
          - [text, {_target_: sklearn.preprocessing.OneHotEncoder}, [plan]]
          - [numbers, {_target_: sklearn.preprocessing.StandardScaler}, [tenure, account_id]]
    - - last
      - {_target_: sklearn.linear_model.LogisticRegression}
"""
FRAGILE = """
from sklearn.linear_model import LogisticRegression

class Fragile(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        if X[:, -1].min() == X[:, -1].max():
            raise RuntimeError("the last column is flat")
        return super().fit(X, y)
"""
IRIS = [0.444753, -1.371312, 1.544792, 1.590001]
OLS = ["model._target_=sklearn.linear_model.LinearRegression", "data.target=tenure", "data.features=[noise]"]


@pytest.fixture
def succeed(featimp):
    def command(*words):
        done = featimp(*words)
        assert (done.returncode, done.stderr) == (0, "")
        return done

    return command


def test_digits_experiment_gives_the_classic_top_ten(succeed, stored):
    succeed("experiment=digits_ablation", "ablation.clusters=false", "odds.enabled=false")
    deltas = stored.deltas()
    assert list(deltas.index[:10]) == [f"pixel_{n}" for n in (12, 21, 5, 10, 17, 18, 20, 34, 37, 46)]
    assert "important" not in set(deltas["verdict"])


def test_iris_experiment_gives_the_classic_odds(succeed, stored):
    done = succeed("experiment=iris_odds", "tracking.models=none")
    odds = stored.table("odds_ratios.csv").set_index("feature")
    odds = odds.loc[["sepal_length", "sepal_width", "petal_length", "petal_width"]]
    assert list(odds["rank"]) == [4, 3, 2, 1]
    assert np.log(odds["odds_ratio_per_sd"].tolist()) == pytest.approx(IRIS, abs=1e-6)
    assert "4.90" in done.stdout
    assert "separable" in done.stdout


def test_awkward_names_survive_a_study_its_config_and_a_resume(churn, succeed, stored, monkeypatch):
    Path("zoë (1)").mkdir()
    churn.set_axis(["1.10", "no", "${x}", "Prüfung"], axis=1).to_csv("zoë (1)/données.csv", index=False)
    monkeypatch.setenv("HOME", str(Path.cwd()))
    names = ["data.path=~/zoë (1)/données.csv", "data.target=Prüfung", "data.features=[1.10,no,${x}]"]
    succeed(
        *names, "ablation.groups.ü=[no,${x}]", "odds.reference.no=plus", "tracking.tags.v=1.10", "output=o"
    )
    [first] = stored.runs("study")
    study = summarize(first.info.run_id)
    assert set(study.importance["feature"]) == {"1.10", "no", "${x}", "ü"}
    assert study.odds_ratios.set_index("feature").loc["no", "reference"] == "plus"
    assert first.data.tags["v"] == "1.10"
    before = stored.table().drop(columns="run_id")

    stored.client.delete_run(stored.runs("ablation")[0].info.run_id)
    stored.client.set_terminated(first.info.run_id, "KILLED")
    succeed("resume", first.info.run_id)
    pd.testing.assert_frame_equal(stored.table().drop(columns="run_id"), before)
    succeed("--config-name", "o/config.yaml")
    assert len(stored.runs("study")) == 2
    pd.testing.assert_frame_equal(stored.table().drop(columns="run_id"), before)


def test_a_pipeline_in_yaml_loses_only_the_ids_that_it_does_not_name(churn, quick, succeed, stored):
    churn.assign(row_id=range(120), account_id=range(120)).to_csv("churn.csv", index=False)
    Path("mine.yaml").write_text(PIPELINE)
    done = succeed("-cn", "mine.yaml", *quick, "model.params.last__C=1e-9")
    assert set(stored.deltas().index) == {"tenure", "plan", "noise", "account_id"}
    assert "row_id" in done.stdout
    assert stored.deltas()["delta"].abs().max() < 1e-6


def test_a_failed_retrain_is_a_failed_child_and_exit_code_1(churn, quick, featimp, stored):
    Path("fragile_model.py").write_text(FRAGILE)
    done = featimp(*quick, "model._target_=fragile_model.Fragile")
    assert done.returncode == 1, done.stderr
    assert "flat" in done.stdout
    statuses = {run.data.tags["featimp.feature"]: run.info.status for run in stored.runs("ablation")}
    assert statuses == {"tenure": "FINISHED", "plan": "FINISHED", "noise": "FAILED"}
    assert stored.deltas().loc["noise", "verdict"] == "failed"


def test_resume_builds_a_stored_target_only_when_trusted(churn, quick, featimp, succeed, stored):
    succeed(*quick, "model._target_=sklearn.naive_bayes.GaussianNB")
    run_id = stored.runs("study")[0].info.run_id
    stored.client.set_terminated(run_id, "KILLED")
    refused = featimp("resume", run_id)
    assert refused.returncode == 2
    assert "_target_: sklearn.naive_bayes.GaussianNB" in refused.stderr
    assert "--trust" in refused.stderr
    succeed("resume", run_id, "--trust")
    assert stored.runs("study")[0].info.status == "FINISHED"
    assert "nothing to resume" in featimp("resume", run_id).stderr


@pytest.mark.parametrize("scheme", ["models", "runs"])
def test_a_logged_model_is_retrained_and_read(scheme, churn, quick, succeed, stored, monkeypatch):
    # The model one-hot encodes these numbers, so their odds ratio is of a level and no slope.
    churn = churn.assign(plan=np.where(churn["plan"] == churn["plan"].min(), 10, 30))
    X, y = churn[["plan", "tenure", "noise"]], churn["churn"]
    prepare = ColumnTransformer([("text", OneHotEncoder(drop="first"), [0]), ("n", "passthrough", [1, 2])])
    model = make_pipeline(prepare, LogisticRegression(C=0.3)).fit(X, y)
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", stored.client.tracking_uri)
    with mlflow.start_run(experiment_id=stored.client.create_experiment("team", "team")) as run:
        mlflow.sklearn.log_model(
            model,
            name="model",
            signature=mlflow.models.infer_signature(X),
            registered_model_name="churn",
            pip_requirements=[],
            serialization_format="cloudpickle",
        )
    churn.assign(unused=1.5).to_csv("churn.csv", index=False)
    if scheme == "models":
        succeed(*quick, "model=logged", "model.uri=models:/churn/1", "odds.fit=model", "metrics=accuracy")
        odds = stored.table("odds_ratios.csv").set_index("feature")
        assert odds.loc[["plan", "tenure", "noise"], "coef"].tolist() == pytest.approx(model[-1].coef_[0])
        own = summarize(stored.runs("study")[0].info.run_id).scores["logged_score"][0]
        assert own == pytest.approx(model.score(X, y))
    else:
        succeed(*quick, f"model.uri=runs:/{run.info.run_id}/model", "data.exclude=[plan]", "metrics=roc_auc")
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        plain = cross_val_score(LogisticRegression(C=0.3), X.iloc[:, 1:], y, cv=folds, scoring="roc_auc")
        assert set(stored.deltas().index) == {"tenure", "noise"}
        assert stored.deltas()["base_score"].iloc[0] == pytest.approx(plain.mean(), abs=1e-3)


@pytest.mark.parametrize("model", ["lightgbm", "xgboost"])
def test_boosters_find_the_strong_feature(model, churn, quick, succeed, stored):
    succeed(*quick, f"model={model}", "model.params.n_estimators=10", "split=holdout", "split.repeats=2")
    assert stored.deltas().index[0] == "tenure"


@pytest.mark.parametrize(
    ("words", "folds"),
    [
        (["split=time"], TimeSeriesSplit(5)),
        (["split=group", "split.column=shop", "split.folds=4"], LeaveOneGroupOut()),
    ],
)
def test_splits_score_as_scikit_learns(words, folds, churn, quick, succeed, stored):
    shop = np.arange(120) % 4
    churn.assign(shop=shop).to_csv("churn.csv", index=False)
    succeed(*quick, *OLS, *words, "metrics=neg_mean_absolute_error")
    splits = list(folds.split(churn, groups=shop if "split=group" in words else None))
    plain = cross_val_score(
        LinearRegression(), churn[["noise"]], churn["tenure"], cv=splits, scoring="neg_mean_absolute_error"
    )
    assert stored.deltas()["base_score"].iloc[0] == pytest.approx(plain.mean())


def test_test_file_weights_and_log_target_reach_the_fit_and_the_score(churn, quick, succeed, stored):
    table = churn.assign(tenure=np.exp(churn["tenure"]), w=np.arange(120) % 3 + 1)
    train, test = table[:80], table[80:]
    train.to_csv("churn.csv", index=False)
    test.to_csv("test.csv", index=False)
    succeed(*quick, *OLS, "split.test_path=test.csv", "data.weight=w", "data.target_transform=log")
    model = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    model.fit(train[["noise"]], train["tenure"], sample_weight=train["w"])
    expected = model.score(test[["noise"]], test["tenure"], test["w"])
    assert stored.deltas()["base_score"].iloc[0] == pytest.approx(expected)


def test_a_regressor_makes_a_rating_a_quantity(churn, quick, succeed, stored):
    churn.assign(tenure=churn["tenure"].round()).to_csv("churn.csv", index=False)
    succeed(*quick, *OLS)
    assert stored.table()["metric"][0] == "r2"


def test_the_stored_command_repeats_the_study(churn, quick, succeed, stored):
    succeed(*quick, "model.params.C=0.01", "data.features=[tenure,noise]", "tracking.run_name=a b")
    command = yaml.safe_load(stored.text("study.json"))["command"]
    succeed(*shlex.split(command)[1:])
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01))
    plain = cross_val_score(
        model, churn[["tenure", "noise"]], churn["churn"] == "yes", cv=folds, scoring="neg_brier_score"
    )
    assert [run.info.run_name for run in stored.runs("study")] == ["a b", "a b"]
    assert stored.deltas()["base_score"].iloc[0] == pytest.approx(plain.mean(), abs=1e-4)


def test_the_selected_overlay_reruns_a_study_on_the_selected_features(churn, quick, succeed, stored):
    succeed("eliminate", *quick, "elimination.n_features=2", "elimination.keep=[noise]", "output=out")
    succeed("--config-name", "out/selected.yaml")
    assert set(stored.deltas().index) == {"tenure", "noise"}
    succeed("experiment=out/selected.yaml", "model=knn")
    assert set(stored.deltas().index) == {"tenure", "noise"}
    assert stored.config()["model"]["name"] == "knn"
    Path("conf/experiment").mkdir(parents=True)
    Path("out/selected.yaml").rename("conf/experiment/selected.yaml")
    shown = yaml.safe_load(succeed("-cd", "conf", "experiment=selected", "split=time", "-c", "job").stdout)
    assert (shown["data"]["features"], shown["split"]["kind"]) == (["tenure", "noise"], "time")


def test_weights_that_add_up_to_one_do_not_flatten_a_preset(churn, quick, succeed, stored):
    weights = np.linspace(0.5, 1.5, len(churn))
    found = []
    for each in (weights, weights / weights.sum()):
        churn.assign(w=each).to_csv("churn.csv", index=False)
        succeed(*quick, "data.weight=w")
        found.append(stored.deltas()["delta"].to_dict())
    assert found[1] == pytest.approx(found[0], abs=1e-6)


@pytest.mark.parametrize("target", ["churn", "price"])
def test_a_logged_model_that_learned_its_target_in_another_form_is_only_retrained(
    target, churn, quick, succeed, stored, monkeypatch
):
    X = churn[["tenure", "noise"]]
    churn.assign(price=np.exp(churn["tenure"] / 2)).to_csv("churn.csv", index=False)
    model = LogisticRegression().fit(X, (churn["churn"] == "yes").astype(int))
    words = [f"data.target={target}"]
    if target == "price":
        model, words = LinearRegression().fit(X, churn["tenure"] / 2), [*words, "data.target_transform=log"]
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", stored.client.tracking_uri)
    with mlflow.start_run(experiment_id=stored.client.create_experiment("team", "team")):
        uri = mlflow.sklearn.log_model(model, name="model", pip_requirements=[]).model_uri
    succeed(*quick, *words, f"model.uri={uri}")
    found = summarize(stored.runs("study")[0].info.run_id)
    assert found.scores["logged_score"].isna().all() and "own score is left out" in " ".join(found.notes)
    assert found.importance["feature"][0] == "tenure"


def test_output_spares_the_users_config_and_names_other_runs_files(churn, quick, succeed):
    config = Path("config.yaml")
    succeed(*quick, "output=.")
    done = succeed(*quick, "output=.", "odds.enabled=false", "seed=5")
    assert yaml.safe_load(config.read_text())["seed"] == 5 and "Not replaced" not in done.stdout
    assert "Other runs':  odds_ratios.csv, odds_ratios.png" in done.stdout
    config.write_text(mine := config.read_text() + "# mine\n")
    for _ in range(2):
        assert "Not replaced" in succeed(*quick, "output=.").stdout and config.read_text() == mine


@pytest.mark.parametrize("command", [[], ["eliminate"]])
def test_a_file_of_counts_is_studied_case_by_case(command, churn, quick, succeed):
    cells = churn.assign(tenure=churn["tenure"] > 0)[["tenure", "plan", "churn"]].value_counts()
    cells.reset_index().to_csv("churn.csv", index=False)
    said = " ".join(succeed(*command, *quick, "data.weight=count").stdout.split())
    assert ("24 held-out rows" if command else "120 rows") in said and "does not beat" not in said


@pytest.mark.parametrize(("picks", "code"), [("[0]", 0), ("[2]", 2), ("[noise]", 0), ("[w]", 2)])
def test_the_weights_never_shift_a_models_columns(picks, code, churn, quick, featimp):
    churn.assign(w=1.5)[["tenure", "w", "plan", "noise", "churn"]].to_csv("churn.csv", index=False)
    config = yaml.safe_load(PIPELINE)
    config["model"]["steps"][0][1] |= {
        "remainder": "drop",
        "transformers": [["n", "passthrough", yaml.safe_load(picks)]],
    }
    Path("mine.yaml").write_text(yaml.safe_dump(config))
    done = featimp("--config-name", "mine.yaml", *quick, "data.weight=w")
    assert done.returncode == code and ("changes which columns" in done.stderr) == bool(code)
