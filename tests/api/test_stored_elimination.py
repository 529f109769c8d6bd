import mlflow
import numpy as np
import pandas as pd
import pytest
from api.api_cases import customers, eliminate, named_pipeline, table, tight

from featimp_mlflow import InputError, summarize


def test_it_reads_back_and_its_model_asks_only_for_the_selected_columns(store):
    X, y = customers()
    found = eliminate(named_pipeline(list(X)), X[:100], y[:100], 2, test=(X[100:], y[100:]), track=True)
    again = summarize(found.run_id)
    pd.testing.assert_frame_equal(again.path, found.path)
    pd.testing.assert_frame_equal(again.test, found.test)
    [logged] = store.search_logged_models([found.location.experiment_id])
    model, rest = mlflow.pyfunc.load_model(logged.artifact_location), X[found.selected]
    assert model.metadata.get_input_schema().input_names() == found.selected
    expected = named_pipeline(found.selected).fit(rest[:100], y[:100]).predict(rest)
    assert list(model.predict(rest)) == list(expected)


def test_test_rows_that_cannot_be_scored_leave_no_run(store):
    X, y = table("binary")
    with pytest.raises(InputError, match="test rows"):
        eliminate(tight(), X, y, test=(X.assign(a=np.nan), y), track=True)
    assert not store.search_runs([each.experiment_id for each in store.search_experiments()])
