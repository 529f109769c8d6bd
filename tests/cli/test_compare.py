"""How `featimp compare` labels studies that were made in Python."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from featimp_mlflow import ablate


@pytest.mark.parametrize(
    ("other", "name", "expected"),
    [
        (GaussianNB(), None, {"model=LogisticRegression", "model=GaussianNB"}),
        (LogisticRegression(C=9), None, {"C=default", "C=9"}),
        (GaussianNB(), "challenger", {"model=LogisticRegression", "challenger"}),
    ],
)
def test_a_study_is_labelled_by_its_given_name_or_by_what_differs(
    other, name, expected, churn, featimp, stored
):
    table, small = (
        (churn[["tenure", "noise"]], churn["churn"]),
        {"odds": False, "models": "none", "n_jobs": 1},
    )
    studies = ablate(LogisticRegression(), *table, **small), ablate(other, *table, run_name=name, **small)
    assert featimp("compare", *(study.run_id for study in studies)).returncode == 0
    assert set(stored.table("comparison.csv", stored.runs("comparison")[0])["study"]) == expected
