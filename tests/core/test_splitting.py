import numpy as np
import pytest
from sklearn.model_selection import train_test_split

from featimp_mlflow.core.inputs import labelled
from featimp_mlflow.core.splitting import Splitting
from featimp_mlflow.errors import InputError


def rows(y, classify=True):
    return labelled(np.arange(len(y))[:, None], y, None, classify)


@pytest.mark.parametrize("stratify", [True, False])
def test_a_holdout_is_the_one_that_train_test_split_draws(stratify):
    y = np.arange(53) % 3
    [fold] = Splitting(test_size=0.2, stratify=stratify, seed=4).draw(rows(y)).folds
    expected = train_test_split(
        np.arange(53), test_size=0.2, random_state=4, stratify=y if stratify else None
    )
    assert [fold.train.tolist(), fold.test.tolist()] == [part.tolist() for part in expected]


def test_a_class_of_one_row_trains_and_the_others_stay_stratified():
    y = np.repeat([0, 1, 2], [79, 20, 1])
    for seed in range(20):
        [fold] = Splitting(seed=seed).hold_out(rows(y), 0.2, "test").folds
        assert np.bincount(y[fold.test]).tolist() == [16, 4] and len(fold.train) == 80


@pytest.mark.parametrize("count", [12, 2500])
@pytest.mark.parametrize("classify", [True, False])
def test_folds_keep_groups_whole_and_test_each_row_once(count, classify):
    groups = np.random.default_rng(0).permutation(np.arange(count).repeat(3))
    split = Splitting(4, groups=groups).draw(rows(groups % 2, classify))
    assert sorted(np.concatenate([fold.test for fold in split.folds])) == list(range(3 * count))
    assert not any(set(groups[fold.train]) & set(groups[fold.test]) for fold in split.folds)


def test_time_folds_train_on_earlier_moments_only_also_within_the_training_rows():
    moments = np.random.default_rng(0).permutation(np.arange(20).repeat(3))
    splitting, data = Splitting(3, moments=moments), rows(np.arange(60), False)
    [outer] = splitting.hold_out(data, 0.2, "test").folds
    assert set(moments[outer.test]) == {16, 17, 18, 19}
    inner = moments[outer.train]
    for fold in splitting.draw_within(data, outer.train).folds:
        assert inner[fold.train].max() < inner[fold.test].min()


def test_classes_of_one_row_each_suggest_regression():
    with pytest.raises(InputError, match="regression"):
        Splitting().draw(rows(np.arange(20)))


def test_the_latest_fifth_is_a_fifth_of_the_rows_however_the_times_fill_up():
    moments = np.repeat(np.arange(10), [5, 5, 5, 5, 10, 10, 20, 40, 60, 40])
    [fold] = Splitting(moments=moments).hold_out(rows(moments, classify=False), 0.2, "test").folds
    assert fold.test.tolist() == list(range(160, 200))


@pytest.mark.parametrize(("train", "test"), [("ynyn", "10"), ("ynyn", "ynm"), ("abcabc", "abC")])
def test_test_rows_that_spell_a_class_in_another_way_are_refused(train, test):
    with pytest.raises(InputError, match=f"test rows of t.csv have .*'{test[-1]}'"):
        Splitting().last_rows(rows([*train, *test]), len(test), "t.csv")


def test_one_more_among_many_classes_may_be_in_the_test_rows_alone():
    assert Splitting().last_rows(rows([*"abcabcd"]), 4, "t.csv").folds[0].test.tolist() == [3, 4, 5, 6]
