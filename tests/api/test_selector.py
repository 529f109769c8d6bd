import numpy as np
import pytest
import sklearn
from api.api_cases import customers, eliminate, named_pipeline, table
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from featimp_mlflow import AblationSelector


def test_it_passes_scikit_learns_checks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = check_estimator(AblationSelector(LogisticRegression()), on_fail=None, on_skip=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    assert not list(tmp_path.iterdir())


def test_pandas_output_keeps_the_selected_columns_as_they_are(silence):
    X, y = customers()
    model = named_pipeline(list(X))
    selector = AblationSelector(model, 3, n_jobs=1).set_output(transform="pandas")
    assert selector.fit_transform(X, y).equals(X.drop(columns="spend"))
    assert list(selector.get_feature_names_out()) == ["age", "plan", "note"]


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_passes_weights_to_it(routing):
    X, y = table()
    y, weights = np.where(X.index < 30, X["d"], y), (X.index < 30) + 1e-6
    with sklearn.config_context(enable_metadata_routing=routing):
        selector, final = AblationSelector(Ridge(), 1), Ridge()
        if routing:
            selector.set_fit_request(sample_weight=True), final.set_fit_request(sample_weight=False)
        key = "sample_weight" if routing else "ablationselector__sample_weight"
        make_pipeline(selector, final).fit(X, y, **{key: weights})
    assert list(selector.get_feature_names_out()) == ["d"]


def test_a_parallel_search_tunes_the_number_of_features():
    X, y = table()
    pipeline = make_pipeline(AblationSelector(Ridge()), Ridge())
    search = GridSearchCV(
        pipeline, {"ablationselector__n_features": [1, 3]}, cv=2, n_jobs=2, error_score="raise"
    )
    chosen = search.fit(X, y).best_estimator_[0].get_feature_names_out()
    assert list(chosen) == eliminate(Ridge(), X, y, 3, test=0).selected == ["a", "b", "c"]
