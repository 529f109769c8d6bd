"""Column types, levels, classes and refusals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from featimp_mlflow.errors import InputError
from featimp_mlflow.odds.fit import check_odds_options, fit_odds
from featimp_mlflow.odds.inputs import OddsUnavailable

pytestmark = pytest.mark.filterwarnings("error")
ROWS = 400


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.normal(40, 9, ROWS),
            "plan": rng.choice(["pro", "basic", "team"], ROWS),
            "tier": rng.choice([10, 2, 1], ROWS),
        }
    )
    return X, ((X.age - 40) / 9 + (X.plan == "pro") + rng.logistic(size=ROWS) > 0).to_numpy(int)


def levels(record, feature):
    return [(term.level, term.reference) for term in record.terms if term.feature == feature]


def coefs(record):
    return [term.coef for term in record.terms]


def test_reference_is_the_first_level_in_natural_or_declared_order(data):
    X, y = data
    record = fit_odds(X, y, categorical=["tier"])
    assert levels(record, "plan") == [("pro", "basic"), ("team", "basic")]
    assert levels(record, "tier") == [("2", "1"), ("10", "1")]
    X["plan"] = pd.Categorical(X.plan, ["unused", "team", "pro", "basic"])
    assert levels(fit_odds(X, y), "plan") == [("pro", "team"), ("basic", "team")]


def test_a_rare_first_level_is_marked_and_is_not_the_reference(data):
    X, y = data
    X.loc[[*np.flatnonzero(y)[:2], *np.flatnonzero(1 - y)[:2]], "plan"] = "alpha"
    terms = [term for term in fit_odds(X, y).terms if term.feature == "plan"]
    assert {term.reference for term in terms} == {X.plan.mode()[0]}
    assert [term.level for term in terms if term.note == "rare level"] == ["alpha"]


@pytest.mark.parametrize("level", [2, "2", 2.0])
def test_chosen_references_match_statsmodels(data, level):
    X, y = data
    record = fit_odds(X, y, reference={"plan": "Pro", "tier": level})
    design = np.column_stack(
        [np.ones(ROWS), X.age, X.plan == "basic", X.plan == "team", X.tier == 1, X.tier == 10]
    )
    assert coefs(record) == pytest.approx(sm.Logit(y, design).fit(disp=False).params)


def test_blanks_get_an_indicator_or_drop_their_rows(data):
    X, y = data
    X.loc[::7, "age"] = np.nan
    X.loc[::11, "plan"] = None
    plans = [X.plan == "pro", X.plan == "team", X.plan.isna()]
    design = np.column_stack([np.ones(ROWS), X.age.fillna(X.age.mean()), X.age.isna(), *plans, X.tier])
    assert coefs(fit_odds(X, y)) == pytest.approx(sm.Logit(y, design).fit(disp=False).params)
    whole = X.notna().all(axis=1)
    dropped = fit_odds(X, y, missing="drop")
    assert dropped.n_rows == whole.sum()
    assert coefs(dropped) == pytest.approx(
        sm.Logit(y[whole], design[whole][:, [0, 1, 3, 4, 6]]).fit(disp=False).params
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: days.astype("Int64"),
        lambda days: days.astype("float64[pyarrow]"),
        lambda days: days.astype("Int64").astype(object),
        lambda days: days.fillna(np.inf),
        lambda days: pd.to_timedelta(days, unit="D"),
        lambda days: pd.to_datetime(days, unit="D"),
        lambda days: pd.to_datetime(days, unit="D", utc=True).dt.tz_convert("Asia/Tokyo"),
        lambda days: pd.to_datetime(days, unit="D").dt.date,
    ],
)
def test_every_spelling_of_a_number_gives_the_same_fit(data, convert):
    X, y = data
    days = (X.age.round() + 20_000).where(X.index % 9 > 0)
    assert coefs(fit_odds(convert(days).to_frame(), y)) == pytest.approx(coefs(fit_odds(days.to_frame(), y)))


def test_flags_mixed_cells_free_text_and_lists(data):
    X, y = data
    X = X.assign(
        flag=(X.tier == 1).astype("boolean").where(X.index % 5 > 0),
        mixed=[1, "x", 2.5, "x"] * 100,
        text=[f"note {row}" for row in range(ROWS)],
        tags=[[row] for row in range(ROWS)],
    )
    before = X.copy()
    record = fit_odds(X, y)
    assert levels(record, "flag") == [("True", "False"), ("(missing)", "False")]
    assert levels(record, "mixed") == [("2.5", "1"), ("x", "1")]
    assert "text (400 different values), tags (lists" in record.notes[0]
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize(
    ("negative", "positive"), [(0, 1), (False, True), ("no", "yes"), ("not churned", "churned"), (-1.0, 1.0)]
)
def test_the_expected_class_is_positive_and_naming_the_other_flips_the_signs(data, negative, positive):
    X, y = data
    labels = pd.Series(np.where(y, positive, negative))
    expected = np.array(coefs(fit_odds(X, y)))
    assert coefs(fit_odds(X, labels)) == pytest.approx(expected)
    assert coefs(fit_odds(X, labels, positive_class=negative)) == pytest.approx(-expected)
    assert coefs(fit_odds(X, labels, reference_class=positive)) == pytest.approx(-expected)


def test_reference_class_of_a_multiclass_target_and_rows_with_no_target(data):
    X, _ = data
    record = fit_odds(X[["age"]], X.plan.where(X.index >= 10), reference_class="pro")
    assert (record.reference_class, record.n_rows) == ("pro", ROWS - 10)
    assert [term.outcome for term in record.terms] == ["basic", "basic", "team", "team"]


@pytest.mark.parametrize("call", [fit_odds, check_odds_options])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": ["teir"]}, "Did you mean 'tier'"),
        ({"reference": {"plna": "pro"}}, "Did you mean 'plan'"),
        ({"reference": {"plan": "gold"}}, "'basic', 'pro', 'team'"),
        ({"reference": {"age": 40}}, "holds numbers"),
        ({"reference": "pro"}, "map columns to levels"),
        ({"missing": "mean"}, "indicator or drop"),
        ({"interval": "exact"}, "auto or wald or profile"),
        ({"positive_class": 2}, "not in the data"),
        ({"positive_class": 1, "reference_class": 1}, "both"),
        ({"y": np.zeros(ROWS)}, "only '0'"),
        ({"y": np.linspace(0, 1, ROWS)}, "a quantity"),
        ({"y": [0, 1]}, "400 rows"),
    ],
)
def test_bad_options_are_refused_and_do_not_pass_for_a_large_table(data, call, options, message):
    with pytest.raises(InputError, match=message) as caught:
        call(data[0], **{"y": data[1], **options})
    assert not isinstance(caught.value, OddsUnavailable)


@pytest.mark.parametrize("weight", [-1, np.nan, 0, "heavy"])
def test_bad_weights_are_refused(data, weight):
    with pytest.raises(InputError, match="eights must be"):
        fit_odds(*data, sample_weight=[weight] * ROWS)


@pytest.mark.parametrize("call", [fit_odds, check_odds_options])
@pytest.mark.parametrize(("rows", "columns", "classes"), [(30, 40, 2), (2000, 100, 50), (2000, 2, 500)])
def test_a_problem_out_of_reach_is_unavailable(call, rows, columns, classes):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns))).add_prefix("x")
    with pytest.raises(OddsUnavailable, match=f"{columns} terms"):
        call(X, np.arange(rows) % classes)
