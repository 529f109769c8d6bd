import subprocess
import sys
import warnings
from io import BytesIO

import matplotlib
import numpy as np
import pytest
from matplotlib.image import imread
from report.made_results import comparison, elimination, hostile_study, study, term, wide_study
from scipy.ndimage import gaussian_filter

from featimp_mlflow.errors import InputError
from featimp_mlflow.report import sheet
from featimp_mlflow.report.charts import main_figure, odds_figure, png


def marker_beside(figure, label):
    """Return the x of the marker on the same line as a label."""
    png(figure)
    box = next(text for text in figure.texts if text.get_text() == label).get_window_extent()
    points = [
        (x, line.get_transform().transform((x, y))[1])
        for line in figure.axes[0].lines
        for x, y in line.get_xydata()
    ]
    (x,) = (x for x, y in points if box.y0 < y < box.y1)
    return x


def test_each_delta_is_drawn_beside_its_name():
    figure = main_figure(study("abc", [0.03, 0.002, -0.01]))
    assert [marker_beside(figure, label) for label in ("1. a", "2. b", "3. c")] == [0.03, 0.002, -0.01]
    assert figure.axes[0].get_xlabel().startswith("Rise in Brier score without the feature")


def test_odds_are_drawn_per_sd_on_a_log_axis_around_one():
    figure = odds_figure(
        study(terms=[term("a", 0.1, sd=10), term("b", -0.5, sd=0.3, level="x", reference="y")])
    )
    low, high = figure.axes[0].get_xlim()
    assert (figure.axes[0].get_xscale(), low * high) == ("log", pytest.approx(1))
    assert marker_beside(figure, "a") == pytest.approx(2.71828, rel=1e-5)
    assert marker_beside(figure, "b = x") == pytest.approx(0.60653, rel=1e-5)


def test_an_unstable_term_is_set_below_and_does_not_stretch_the_axis():
    figure = odds_figure(study(terms=[term("shaky", 6.0, 3.0, note="near-collinear"), term("sound", 0.5)]))
    texts = [text.get_text() for text in figure.texts]
    heading = next(place for place, text in enumerate(texts) if text.startswith("Unstable"))
    assert texts.index("sound") < heading < texts.index("shaky")
    assert figure.axes[0].get_xlim()[1] < 2.5


def test_the_path_marks_the_chosen_set():
    axes = main_figure(elimination(keep=3)).axes[0]
    assert axes.lines[-1].get_xydata().tolist() == [[3, pytest.approx(0.14 + 0.05 / 9)]]
    assert axes.xaxis_inverted() and not axes.yaxis_inverted()


def test_unlike_metrics_share_no_axis():
    assert len(main_figure(comparison()).axes) == 1
    assert not main_figure(comparison(shared=False)).axes


def test_64_features_are_all_drawn_and_more_are_cut():
    assert "64. feature_63" in [text.get_text() for text in main_figure(wide_study(64)).texts]
    assert any(text.get_text().startswith("970 more") for text in main_figure(wide_study(1000)).texts)


def test_another_metric_can_be_drawn():
    assert main_figure(study(), "roc_auc").axes[0].get_xlabel().startswith("Fall in AUC")
    with pytest.raises(InputError, match="Did you mean 'roc_auc'"):
        main_figure(study(), "rocauc")


def test_a_regression_has_no_odds_chart():
    with pytest.raises(InputError, match="A regression has no odds ratios"):
        odds_figure(study(terms=[]))


@pytest.mark.parametrize("draw", [main_figure, odds_figure])
def test_hostile_names_stay_inside_the_figure_without_warnings(draw, caplog):
    with warnings.catch_warnings(action="error"):
        figure = draw(hostile_study())
        figure.savefig(BytesIO())
    assert not caplog.records
    assert any(r"$\frac{a$" in text.get_text() for text in figure.texts)
    assert all(
        0 <= t.get_window_extent().x0 < t.get_window_extent().x1 <= figure.bbox.x1 for t in figure.texts
    )


@pytest.mark.parametrize("result", [study(), hostile_study(), comparison(), elimination()])
def test_the_png_shows_what_matplotlib_itself_draws(result):
    figure, own = main_figure(result), BytesIO()
    ours = imread(BytesIO(png(figure)))
    figure.savefig(own, format="png")
    own.seek(0)
    # Blurred, because the two libraries space letters differently. A missing line gives 0.14.
    assert np.abs(gaussian_filter(ours - imread(own), (4, 20, 0))).max() < 0.1


def test_a_character_that_no_font_has_is_spelled_out():
    assert sheet.drawable("é \U0010fffd") == r"é \U0010fffd"


def test_the_users_settings_neither_break_a_chart_nor_change():
    with matplotlib.rc_context({"text.usetex": True, "figure.autolayout": True, "figure.facecolor": "black"}):
        before = dict(matplotlib.rcParams)
        assert png(main_figure(study())).startswith(b"\x89PNG")
        assert dict(matplotlib.rcParams) == before


def test_text_needs_no_matplotlib_and_charts_no_pyplot():
    script = (
        "import sys, featimp_mlflow.report.terminal, featimp_mlflow.report.markdown\n"
        "assert 'matplotlib' not in sys.modules\n"
        "import featimp_mlflow.report.files\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("delta", [0.0, 1e-17, 3e9])
def test_deltas_of_any_size_get_distinct_ticks_without_an_interval(delta):
    result = study(["only"], [delta])
    result.importance[["ci_low", "ci_high"]] = float("nan")
    figure = main_figure(result)
    labels = [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert 2 <= len(labels) == len(set(labels)) <= 6
    assert marker_beside(figure, "1. only") == delta
