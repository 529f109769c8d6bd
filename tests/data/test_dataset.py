import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.datasets import load_breast_cancer, load_digits, load_iris

from featimp_mlflow.data import dataset
from featimp_mlflow.data.dataset import load_dataset
from featimp_mlflow.data.spec import DataSpec
from featimp_mlflow.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def load(write):
    def with_target(y, **keys):
        table = pd.DataFrame({"x": np.arange(len(y)), "w": np.arange(len(y)) - 1, "y": y})
        return load_dataset(DataSpec(**{"path": write(table.to_csv(index=False)), "target": "y", **keys}))

    return with_target


@pytest.mark.parametrize(
    ("y", "keys", "task"),
    [
        (["a", "b", "a"], {}, "binary"),
        ([True, False, True], {}, "binary"),
        (["a", "b", "c"], {}, "multiclass"),
        ([*range(10)], {}, "multiclass"),
        ([*range(11)], {}, "regression"),
        ([0.5, 1, 2], {}, "regression"),
        ([1, 2, 3], {"task": "regression"}, "regression"),
        ([*range(11)], {"task": "classification"}, "multiclass"),
    ],
)
def test_task_is_inferred_and_stated(load, y, keys, task):
    data = load(y, **keys)
    assert (data.task, data.y.tolist()) == (task, y)
    assert task in data.notes[-1]


def test_rows_without_a_target_are_dropped_and_counted(load):
    data = load(["Yes", "yes ", None, "no", "NA", "yes", "?"])
    assert data.y.tolist() == ["yes", "yes", "no", "yes"]
    assert data.X.x.to_dict() == {0: 0, 1: 1, 2: 3, 3: 5}
    assert any("Dropped 3 of 7" in note for note in data.notes)


@pytest.mark.parametrize("y", [["NA", "EU", "SA"], ["None", "Mild", "Severe"]])
def test_na_and_none_can_be_classes(load, y):
    assert load(y).y.tolist() == y


def test_fractions_as_classes_become_text(load):
    assert load([0.5, 1.0, 0.5]).y.tolist() == ["0.5", "1", "0.5"]


@pytest.mark.parametrize(
    ("y", "keys", "message"),
    [
        (["a", "A"], {}, "only one class"),
        ([None, None], {}, "blank in every row"),
        (["2024-01-01", "2024-01-02"], {}, "dates"),
        ([f"n{i}" for i in range(30)], {}, "too many for classes"),
        ([*range(40), "<5"], {}, "'<5'"),
        ([0, 1] * 20 + ["O"], {}, "but also 'O'"),
        ([0, 1], {"target": None}, "data.target is not set"),
        ([0, 1], {"target": "yy"}, "Did you mean 'y'"),
        ([0, 1], {"task": "regresion"}, "Did you mean 'regression'"),
        (["a", "b"], {"task": "regression"}, "holds 'a'"),
        ([0, 1, 2], {"task": "binary"}, "3 classes"),
        ([0, 1, 2], {"classes": ["0", "7"]}, "data.classes is '7'"),
        ([0, 1], {"weight": "w"}, "'-1'"),
        ([0, 1], {"weight": "y"}, "which is the target"),
        ([0, 1.5, 2], {"target_transform": "log"}, "above 0"),
        ([1, 2, 3], {"target_transform": "log"}, "data.task=regression"),
        ([1, 2.5, 3], {"target_transform": "sqrt"}, "Set it to log"),
    ],
)
def test_bad_targets_and_weights_are_refused(load, y, keys, message):
    with pytest.raises(InputError, match=message):
        load(y, **keys)


def test_weights_and_the_split_column_are_no_features(write):
    spec = DataSpec(name="iris", path=write("x,w,shop,Y\n1,2,a,0\n3,0.5,b,1\n"), target="y", weight="w")
    data = load_dataset(spec, split_column="shop")
    assert (list(data.X), data.target) == (["x"], "Y")
    assert (data.weights.tolist(), data.split_values.tolist()) == ([2, 0.5], ["a", "b"])


def test_test_file_is_appended_and_typed_with_the_main_one(write):
    spec = DataSpec(path=write("zip,y\n10001,yes\n20002,no\n30003,yes\n"), target="y")
    data = load_dataset(spec, test_path=write("y;zip\nYes;02134\n;5\n", "test.csv"))
    assert data.X.zip.tolist() == ["10001", "20002", "30003", "02134"]
    assert (data.y.tolist(), data.n_test) == (["yes", "no", "yes", "yes"], 1)
    with pytest.raises(InputError, match="lacks 'y'"):
        load_dataset(spec, test_path=write("zip,z\n1,2\n", "test.csv"))


def test_parquet_test_file_joins_a_csv(write):
    spec = DataSpec(path=write("x,y\n1,a\n2,b\n"), target="y")
    test = write(pd.DataFrame({"x": [2.5], "y": ["a"]}).to_parquet(), "test.parquet")
    assert load_dataset(spec, test_path=test).X.x.tolist() == [1, 2, 2.5]


def test_a_logged_models_columns_are_what_pandas_gave_it(write):
    path = write(
        "plan ,code,day,n,y\nYes,007,01/02/2024,1.5,0\nyes ,012,02/02/2024,,1\nNone,3,,2,0\n?,4,,3,1\n"
    )
    columns = ["n", "day", "plan ", "code"]
    spec = DataSpec(path=path, target="y")
    assert_frame_equal(load_dataset(spec, inputs=columns).X, pd.read_csv(path)[columns])
    with pytest.raises(InputError, match="takes 'age'"):
        load_dataset(spec, inputs=[*columns, "age"])


def test_a_file_is_read_once_until_it_changes(write, monkeypatch):
    reads, read = [], dataset.read_tables
    monkeypatch.setattr(dataset, "read_tables", lambda *arguments: reads.append(1) or read(*arguments))
    spec = DataSpec(path=write("x,y\n1,0\n2,1\n"), target="y")
    first = load_dataset(spec)
    first.X.loc[0, "x"] = first.y[0] = 99
    again = load_dataset(spec)
    assert (again.X.x.tolist(), again.y.tolist(), len(reads)) == ([1, 2], [0, 1], 1)
    write("x,y\n10,0\n2,1\n")
    assert load_dataset(spec).X.x.tolist() == [10, 2]


def test_bundled_sets_are_scikit_learns_with_names():
    digits, cancer = load_dataset(DataSpec("digits")), load_dataset(DataSpec("breast_cancer"))
    np.testing.assert_array_equal(digits.X[[f"pixel_{i}" for i in range(64)]], load_digits().data)
    np.testing.assert_array_equal(cancer.y == "malignant", load_breast_cancer().target == 0)
    assert [load_dataset(DataSpec(name)).task for name in ("wine", "diabetes")] == [
        "multiclass",
        "regression",
    ]


def test_uci_iris_differs_in_its_two_misprinted_rows():
    data = load_dataset(DataSpec("iris_uci", classes=["setosa", "versicolor"]))
    assert np.flatnonzero((load_iris().data[:100] != data.X.to_numpy()).any(axis=1)).tolist() == [34, 37]
    assert data.task == "binary"


@pytest.mark.parametrize("repeats", [1, 3000])
def test_a_logged_model_gets_text_where_it_was_given_text(write, monkeypatch, repeats):
    monkeypatch.setattr("featimp_mlflow.data.files.LARGE", 10_000)
    path = write("off,zip,auto,y\n" + "5%,10001,True,0\n10%,94110,,1\n0%,10001,False,1\n" * repeats)
    expected = pd.read_csv(path, dtype={"zip": "str"}).drop(columns="y")
    spec = DataSpec(path=path, target="y")
    assert_frame_equal(load_dataset(spec, inputs=list(expected), text_columns=["off", "zip"]).X, expected)


def test_one_typo_does_not_turn_a_count_into_classes(write):
    rows = "".join(f"{row},{row % 15}\n" for row in range(150))
    with pytest.raises(InputError, match="but also '1O'"):
        load_dataset(DataSpec(path=write(f"x,visits\n{rows}150,1O\n"), target="visits"))


AMBIGUOUS = "x;day;size;y\n1;01/02/2024;1.234;a\n2;03/04/2024;2.500;b\n"


@pytest.mark.parametrize(
    ("keys", "inputs"), [({"exclude": ["day", "s*"]}, None), ({"features": ["x"]}, None), ({}, ["x"])]
)
def test_an_ambiguous_column_that_nothing_uses_needs_no_key(write, keys, inputs):
    data = load_dataset(DataSpec(path=write(AMBIGUOUS), target="y", **keys), inputs=inputs)
    assert data.X["x"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("keys", "roles", "column"),
    [
        ({"exclude": ["size"]}, {}, "day"),
        ({"features": ["x"]}, {"split_column": "day"}, "day"),
        ({"features": ["x"], "weight": "size"}, {}, "size"),
        ({"features": ["x"], "target": "size"}, {}, "size"),
        # A trained model is scored with all its inputs.
        ({"exclude": ["day"]}, {"inputs": ["x", "day"], "verbatim": False}, "day"),
    ],
)
def test_an_ambiguous_column_is_refused_in_any_role(write, keys, roles, column):
    with pytest.raises(InputError, match=f"column '{column}' could be"):
        load_dataset(DataSpec(**{"path": write(AMBIGUOUS), "target": "y", **keys}), **roles)
