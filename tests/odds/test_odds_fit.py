"""The default fit, against statsmodels and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize
from scipy.special import softmax
from sklearn import datasets
from statsmodels.stats.outliers_influence import variance_inflation_factor

from featimp_mlflow.odds.fit import fit_odds
from featimp_mlflow.odds.table import odds_table

pytestmark = pytest.mark.filterwarnings("error:::featimp_mlflow")


def draw(seed=0, rows=600, classes=2):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, 3))
    z[:, 1] += z[:, 0]
    y = (z @ rng.normal(0, 0.4, (3, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return pd.DataFrame(z * [1, 1e4, 0.01] + [0, 5e4, 0], columns=["a", "b", "c"]), y, rng


def values(record, field):
    return np.array([getattr(term, field) for term in record.terms], dtype=float)


def assert_matches(record, result):
    for field, expected in (("coef", result.params), ("se", result.bse), ("p_value", result.pvalues)):
        np.testing.assert_allclose(
            values(record, field), np.asarray(expected).T.ravel(), rtol=1e-5, atol=1e-12
        )


@given(st.integers(0, 10_000), st.integers(2, 4))
def test_unscaled_columns_match_statsmodels(seed, classes):
    X, y, _ = draw(seed, classes=classes)
    result = sm.MNLogit(y, sm.add_constant(X.to_numpy())).fit(disp=False)
    record = fit_odds(X, y)
    assert_matches(record, result)
    np.testing.assert_allclose(values(record, "low"), result.conf_int()[..., 0].ravel(), rtol=1e-5)


def test_inflation_factors_and_sds_match_their_definitions():
    X, y, _ = draw()
    record = fit_odds(X, y)
    expected = [variance_inflation_factor(sm.add_constant(X).to_numpy(), k) for k in (1, 2, 3)]
    np.testing.assert_allclose(values(record, "vif")[1:], expected)
    np.testing.assert_allclose(values(record, "sd")[1:], X.std())


def test_counts_give_the_fit_of_repeated_rows():
    X, y, rng = draw()
    X.loc[::9, "a"] = np.nan
    counts = rng.integers(0, 4, len(y))
    weighted, repeated = (
        fit_odds(X, y, sample_weight=counts),
        fit_odds(X.loc[X.index.repeat(counts)], y.repeat(counts)),
    )
    for field in ("coef", "se", "sd", "vif"):
        np.testing.assert_allclose(values(weighted, field), values(repeated, field), rtol=1e-7)


@pytest.mark.parametrize("scale", [1e-3, 0.5, 1000])
def test_relative_weights_give_sandwich_errors_at_any_scale(scale):
    X, y, rng = draw()
    weights = rng.integers(1, 6, len(y))
    model = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=weights)
    assert_matches(fit_odds(X, y, sample_weight=weights * scale), model.fit(cov_type="HC0", tol=1e-12))


@pytest.mark.parametrize("kind", ["one for each class", "a survey's"])
def test_whole_weights_that_count_nothing_give_sandwich_errors(kind):
    X, y, rng = draw()
    X = X.gt(X.median()).astype(float)
    weights = np.where(y, 5, 1) if kind == "one for each class" else rng.integers(200, 900, len(y))
    model = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=weights)
    assert_matches(fit_odds(X, y, sample_weight=weights), model.fit(cov_type="HC0", tol=1e-12))


def test_a_table_of_counts_with_no_count_of_one_equals_its_rows():
    X, y, _ = draw()
    X = X.gt(X.median()).astype(float)
    cells = X.assign(y=y).value_counts().reset_index()
    assert cells["count"].min() > 1
    found = fit_odds(cells[list(X)], cells["y"], sample_weight=cells["count"])
    assert_matches(found, sm.Logit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12))


@pytest.mark.parametrize("n_groups", [40, 15_000])
def test_groups_give_cluster_robust_errors_across_row_chunks(n_groups):
    X, y, rng = draw(rows=70_000)
    groups = rng.integers(0, n_groups, len(y))
    result = sm.Logit(y, sm.add_constant(X)).fit(disp=False, cov_type="cluster", cov_kwds={"groups": groups})
    record = fit_odds(X, y, groups=groups.astype(str))
    assert_matches(record, result)
    assert "cluster-robust" in record.method


def test_copying_each_row_within_its_group_does_not_shrink_multinomial_errors():
    X, y, _ = draw(classes=3, rows=2000)
    rows = np.arange(len(y)).repeat(5)
    result = sm.MNLogit(y, sm.add_constant(X.to_numpy())).fit(disp=False, cov_type="HC0")
    record = fit_odds(X.iloc[rows], y[rows], groups=rows)
    np.testing.assert_allclose(values(record, "se"), result.bse.T.ravel(), rtol=2e-3)


def test_a_handful_of_groups_widens_the_intervals():
    X, y, _ = draw()
    plain, grouped = fit_odds(X, y), fit_odds(X, y, groups=np.arange(len(y)) % 4)
    assert (values(grouped, "high") - values(grouped, "coef") > 3.18 * values(plain, "se")).all()


def test_multinomial_profile_limit_is_where_the_deviance_rises_by_the_chi_square_point():
    X, y, _ = draw(classes=3, rows=200)
    model = sm.MNLogit(y, sm.add_constant(X[["a"]].to_numpy()))
    high = fit_odds(X[["a"]], y, interval="profile").terms[3].high
    held = minimize(lambda rest: -model.loglike(np.append(rest, high)), np.zeros(3))
    assert 2 * (model.fit(disp=False).llf + held.fun) == pytest.approx(3.841459, abs=1e-5)


@given(st.integers(0, 10_000), st.integers(2, 4), st.integers(12, 60))
def test_separation_is_found_exactly_when_a_linear_program_finds_it(seed, classes, rows):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.random(rows) < 0.2, "c": rng.integers(0, 3, rows)})
    y = (np.outer(X.a, np.arange(classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    assume(len(set(y)) == classes)
    unit, design = np.eye(classes)[:, 1:], np.column_stack([np.ones(rows), X.to_numpy(float)])
    margins = np.array(
        [np.kron(unit[own] - other, x) for x, own in zip(design, y, strict=True) for other in unit]
    )
    separable = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun < -1e-7
    assert ("Firth" in fit_odds(X, y).method) == separable


def test_firth_adds_half_to_each_cell_of_a_table_with_an_empty_one():
    counts = np.array([[20, 12, 9], [7, 0, 15]])
    level, y = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices(counts.shape))
    record = fit_odds(pd.DataFrame({"plan": np.array(["a", "b"])[level]}), y)
    log_odds = np.log((counts[:, 1:] + 0.5) / (counts[:, :1] + 0.5))
    np.testing.assert_allclose(values(record, "coef")[1::2], log_odds[1] - log_odds[0], atol=1e-7)
    assert [term.note for term in record.terms[1::2]] == ["separates the classes", ""]


def test_multinomial_firth_fit_is_a_peak_of_the_penalised_likelihood():
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    design = sm.add_constant(X.to_numpy())
    model = sm.MNLogit(y.to_numpy(), design)

    def loss(beta):
        share = softmax(np.column_stack([np.zeros(len(y)), design @ beta.reshape(2, -1).T]), axis=1)
        return -np.log(share[np.arange(len(y)), y]).sum() - np.linalg.slogdet(-model.hessian(beta))[1] / 2

    model.loglike(np.zeros(10))
    coef = values(fit_odds(X, y), "coef")
    assert minimize(loss, coef).fun == pytest.approx(loss(coef), abs=1e-7)


@pytest.mark.parametrize("name", ["breast_cancer", "wine", "iris", "digits"])
def test_separable_bundled_sets_give_finite_readable_values(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    record = fit_odds(X, y)
    table = odds_table(record)
    ranked = table[table["rank"].notna()]
    assert "Firth" in record.method and "separable" in record.notes[0]
    assert set(ranked.feature) == set(X.columns[X.std() > 0])
    assert np.isfinite(ranked[["coef", "se", "odds_ratio", "ci_low", "ci_high", "p_value"]]).all(axis=None)
    assert not (table[["odds_ratio", "ci_high", "odds_ratio_per_sd"]] > 1e13).any(axis=None)
    for term in record.terms:
        if term.coef is not None:
            assert term.low < term.coef < term.high
            assert (term.p_value < 0.05) == (term.low > 0 or term.high < 0)


def test_one_far_outlier_is_not_taken_for_separation():
    X, y, _ = draw()
    row = np.flatnonzero(y == (np.corrcoef(X.a, y)[0, 1] > 0))[0]
    X.loc[row, "a"] = 999_999_999
    record = fit_odds(X[["a"]], y)
    result = sm.Logit(np.delete(y, row), sm.add_constant(X.a.drop(row))).fit(disp=False)
    assert_matches(record, result)


def test_large_separated_table_profiles_only_the_separating_term():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(12_000, 30))).add_prefix("x"), rng.integers(0, 2, 12_000)
    X["flag"] = y * (np.arange(len(y)) < 40)
    record = fit_odds(X, y)
    *_, other, flag = record.terms
    assert "profile intervals for separating terms" in record.method
    assert flag.high - flag.coef > 2 * (flag.coef - flag.low)
    assert other.high - other.coef == pytest.approx(1.959964 * other.se)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_few_separated_rows_are_counted_and_their_term_named(classes):
    X, y, _ = draw(classes=classes)
    X.loc[np.flatnonzero(y == 0)[:11], "c"] = np.nan
    (note,) = fit_odds(X, y).notes[-1:]
    assert note.startswith("On 11 of 600 rows, a class is ruled out by c = (missing). ")
    assert "separable" not in note


def test_rows_that_only_a_combination_separates_are_counted():
    X, y, _ = draw()
    X["d"] = X.a + 0.5 * np.isin(np.arange(600), np.flatnonzero(y)[:7])
    assert "On 7 of 600 rows, a class is ruled out by a combination of terms." in fit_odds(X, y).notes[-1]


@pytest.mark.parametrize(("rows", "which"), [(100, "The classes"), (150, "Some of the classes")])
def test_wholly_separable_classes_are_called_so_with_their_terms(rows, which):
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    note = fit_odds(X[:rows], y[:rows]).notes[-1]
    assert note.startswith(f"{which} are separable")
    assert note.endswith(": petal length (cm), petal width (cm).")


def test_aliased_and_constant_terms_stay_as_rows_and_change_nothing():
    X, y, _ = draw()
    record = fit_odds(X.assign(total=X.a + X.c, same=0.1, blank=np.nan), y)
    np.testing.assert_allclose(values(record, "coef")[:4], values(fit_odds(X, y), "coef"))
    assert [(term.coef, term.note) for term in record.terms[4:]] == [
        (None, "inestimable: aliased with other terms"),
        (None, "inestimable: constant"),
        (None, "inestimable: constant"),
    ]


def test_a_rare_first_class_gives_way_to_the_commonest_as_reference():
    X, _, _ = draw()
    y = np.repeat([3, 4, 5], [10, 190, 400])
    assert fit_odds(X, y).reference_class == "5"
    assert fit_odds(X, y, reference_class=3).reference_class == "3"
    assert fit_odds(X, np.repeat([3, 4, 5], [35, 165, 400])).reference_class == "3"


def test_a_class_with_under_two_rows_for_each_term_is_marked():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [200, 16, 15])
    table = odds_table(fit_odds(pd.DataFrame(rng.normal(size=(len(y), 8))), y)).dropna(subset="rank")
    assert table.groupby("outcome")["note"].agg(set).to_dict() == {"1": {""}, "2": {"rare class"}}


def test_a_duration_held_by_arrow_is_a_slope_per_day():
    X, y, _ = draw()
    waits = pd.to_timedelta(X["a"], unit="D").astype("duration[ns][pyarrow]")
    assert_matches(fit_odds(waits.to_frame(), y), sm.Logit(y, sm.add_constant(X["a"])).fit(disp=0))
