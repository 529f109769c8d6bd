"""What is said, and that every output says it."""

import html
import math
import re
from dataclasses import replace

import pytest
from matplotlib.text import Text
from report.made_results import comparison, elimination, study, term, wide_study

from featimp_mlflow.core.records import HeavyRows
from featimp_mlflow.report.charts import main_figure, odds_figure
from featimp_mlflow.report.markdown import description
from featimp_mlflow.report.page import notebook_html, page
from featimp_mlflow.report.terminal import plain_text


def flat(text):
    return " ".join(text.split())


def visible(markup):
    return flat(html.unescape(re.sub(r"<(style|script|title)>.*?</\1>|<[^>]*>", " ", markup, flags=re.S)))


def drawn(figure):
    return flat(" ".join(text.get_text() for text in [*figure.texts, *figure.findobj(Text)]))


def said(result):
    return flat(plain_text(result))


OUTPUTS = {
    "terminal": said,
    "description": lambda result: flat(description(result)).lstrip("*"),
    "page": lambda result: visible(page(result)),
    "notebook": lambda result: visible(notebook_html(result)),
    "chart": lambda result: drawn(main_figure(result)),
}
every_output = pytest.mark.parametrize("output", OUTPUTS.values(), ids=OUTPUTS)


@every_output
def test_a_base_without_skill_leads_every_output(output):
    assert output(study(gain=-0.01)).startswith("The base model does not beat the no-skill baseline (Brier")
    assert "does not beat" not in output(study())


def test_a_gain_within_noise_is_not_called_a_loss():
    assert "baseline by more than noise (Brier score 0.1400 against 0.1450" in said(study(gain=0.005))


@every_output
def test_a_study_with_no_base_says_what_is_missing(output):
    whole = study()
    result = replace(whole, importance=whole.importance[:0], scores=whole.scores[:0], missing=("base",))
    assert output(result).startswith("This study is unfinished: 1 run is missing (“base”)")


@every_output
def test_an_elimination_with_no_round_says_what_is_missing(output):
    whole = elimination()
    result = replace(whole, path=whole.path[:0], selected=(), test=None, missing=("round 1",))
    assert output(result).startswith("This elimination is unfinished: 1 run is missing (“round 1”)")


@every_output
def test_a_sweep_whose_jobs_all_failed_names_them(output):
    whole = comparison()
    empty = {name: getattr(whole, name)[:0] for name in ("scores", "table", "features")}
    result = replace(whole, studies={}, metric=None, failures=(("model=svm", "MemoryError"),), **empty)
    assert output(result).startswith("1 job failed: “model=svm”")


@every_output
def test_the_positive_class_is_always_named(output):
    for result in (study(), elimination(), comparison()):
        assert "positive class “yes”" in output(result)


@every_output
def test_a_failed_retrain_shows_no_nan(output):
    result = study(deltas=[0.01, 0.004, math.nan], verdicts=["important", "important", "failed"])
    text = output(replace(result, failures=(("without age", "ValueError: no"),)))
    assert text.startswith("1 run failed: “without age”")
    assert not re.search(r"\bnan\b", text, re.I)


@every_output
def test_heavy_rows_bring_the_mae_ranking(output):
    by_mae = study(["age", "tenure", "contract"], metrics=["neg_mean_absolute_error"])
    result = study(metrics=["r2", "neg_mean_absolute_error"])
    text = output(replace(result, heavy_rows=HeavyRows(2, 0.334), mae_importance=by_mae.importance))
    assert "2 rows hold 33% of the squared error" in text
    assert "Ranking by MAE" in text


def test_the_odds_chart_leads_with_the_warning_too():
    assert drawn(odds_figure(study(gain=-0.01))).startswith("The base model does not beat")


def test_a_loss_is_shown_as_people_know_it():
    text = said(study())
    assert "Brier score is 0.1400, against 0.2000 for a no-skill baseline (lower is better)" in text
    assert "Rise in Brier score without the feature" in text
    assert "Fall in AUC without the feature" in said(study(metrics=["roc_auc"]))


def test_a_dominant_feature_is_questioned_with_the_score_without_it():
    text = said(study(["duration", "age"], [0.04, 0.004]))
    assert "“duration”. Is it known at prediction time? If not, expect Brier score 0.1800" in text
    assert "prediction time" not in said(study(["duration", "age"], [0.02, 0.015]))


def test_two_copies_of_a_leak_are_questioned_as_a_cluster():
    verdicts = ["redundant", "redundant", "inconclusive"]
    result = study("abc", [0.0, 0.0, 0.0], verdicts, clusters={("a", "b"): 0.05})
    assert "the cluster “a + b”. Is it known at prediction time?" in said(result)


def test_negligible_features_are_not_offered_for_dropping_together():
    result = study("abc", [0.01, 0.0, 0.0], ["important", "negligible", "negligible"])
    assert "2 features are negligible one at a time. They cannot all be dropped together" in said(result)


def test_a_ranking_that_rests_on_two_rows_is_called_noise():
    text = said(study("ab", [2 / 7043, 1 / 7043], metrics=["accuracy"]))
    assert "told from noise. The top feature’s delta comes to about 2 of 7,043 test rows" in text


def test_a_logged_score_comes_with_its_caveat():
    assert "itself scores 0.02000 on the same test rows, but it may have been" in said(study(logged=-0.02))


def test_the_page_names_each_metrics_interval_method():
    assert "AUC: DeLong’s paired values" in visible(page(study()))


def test_the_top_stable_odds_ratio_is_read_aloud_with_its_unit():
    terms = [term("contract", 3.0, note="rare level"), term("tenure", math.log(0.5) / 24, 0.001, sd=24)]
    sentence = "one standard deviation (24) in “tenure” multiplies the odds of “yes” against “no” by 0.50"
    assert sentence in said(study(terms=terms))


def test_a_level_is_read_against_its_reference():
    terms = [term("contract", math.log(4), sd=0.4, level="monthly", reference="yearly")]
    sentence = (
        "“contract” being “monthly” rather than “yearly” multiplies the odds of “yes” against “no” by 4.00"
    )
    assert sentence in said(study(terms=terms))


def test_a_regression_says_why_it_has_no_odds():
    assert "A regression has no odds ratios." in said(study(terms=[]))


def test_no_astronomic_odds_ratio_is_printed():
    result = study(
        terms=[term("a", 32.0, 400.0), term("b", -900.0, 10.0, sd=1e-3), term("c", None, note="x")]
    )
    for text in (visible(page(result)), drawn(odds_figure(result)), said(result)):
        assert ">1,000" in text
        assert not re.search(r"\de\+\d|\d{7}|,\d{3},\d{3}|\binf\b", text)


def test_disagreements_come_with_a_reason():
    terms = [term("copy", 1.0), term("curved", 0.01), term("plain", 1.0)]
    verdicts = ["important", "important", "redundant"]
    result = study(
        ["plain", "curved", "copy"], None, verdicts, terms=terms, clusters={("copy", "plain"): 0.01}
    )
    section = visible(page(result)).split("Where ablation and odds ratios disagree")[1].split("Notes on")[0]
    assert "curved important no clear effect Its effect may bend" in section
    assert "copy redundant 2.72 per SD Related features stand in" in section
    assert "plain" not in section


def test_a_long_ranking_is_cut_with_a_count_of_the_rest():
    text = said(wide_study(64))
    assert all(f"{rank + 1} feature_{rank} " in text for rank in range(10))
    assert "44 more not shown: all inconclusive" in text


def test_the_chosen_round_survives_the_cut():
    assert re.search(r"f5 5 \S+ \S+ chosen", said(elimination([f"f{n}" for n in range(80)], keep=5)))


def test_scores_without_held_out_rows_are_called_optimistic():
    assert "optimistic" in said(replace(elimination(), test=None, test_rows=0))
    assert "optimistic" not in said(elimination())


def test_a_comparison_says_who_is_behind_and_what_matters_where():
    text = said(comparison())
    assert "“model=svm” is within noise of the best. - “model=knn” is clearly behind" in text
    assert "Important in every study: “a” and “b”. - Important only in some: “c”" in text


def test_a_long_elimination_shows_the_rounds_near_its_choice():
    text = said(elimination(tuple(f"f{number}" for number in range(100)), keep=3))
    assert all(f" f{number} " in text for number in range(3, 15))
    assert "(nothing)" in text
    assert " f90 " not in text


def test_a_comparison_names_the_features_that_some_studies_lack():
    whole = comparison()
    changed = replace(whole, studies={**whole.studies, "model=knn": study(tuple("abcdz"))})
    assert "Not every study has “e” and “z”." in said(changed)
    assert "Not every study" not in said(whole)


def test_rounding_error_gives_an_odds_ratio_no_more_digits():
    assert "1.000" not in said(study(["a", "b"], terms=[term("a", 1.0), term("b", 1e-16, se=1e-17)]))


@every_output
def test_features_that_cover_for_each_other_are_explained_with_the_next_step(output):
    # The largest delta is a twentieth of the gain, less a little.
    text = output(study(deltas=[0.0029, 0.001, -0.001]))
    assert "the features cover for each other" in text
    assert "keeps 95% or more of its gain" in text
    assert "run featimp eliminate" in text


def test_many_weak_features_that_add_up_to_the_gain_are_not_said_to_cover_for_each_other():
    text = said(study([f"f{number}" for number in range(40)], [0.0015] * 40))
    assert "No feature is clearly important" in text
    assert "because" not in text


def test_an_inconclusive_interval_above_zero_is_explained():
    text = said(study(deltas=[0.02, 0.0025, 0.001]))
    assert "“contract” is inconclusive despite an interval above zero: among 3 tests" in text
