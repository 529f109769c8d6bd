import re
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from featimp_mlflow.cli.composing import compose
from featimp_mlflow.cli.files import CONF, Own, users_file
from featimp_mlflow.cli.help import HELP
from featimp_mlflow.cli.schema import KEYS, Config
from featimp_mlflow.cli.source import Source
from featimp_mlflow.errors import InputError

NAMES = [
    "Prüfung",
    "1.10",
    "no",
    "007",
    "true",
    "a (b)",
    "a=b",
    "#x",
    "it's",
    "${x}",
    "${",
    "a\\b",
    "名前",
    "1e3",
]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def file(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")

    return file


def config(*words, folder=None, name=None):
    return compose(words, users_file(folder, name))


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_as_typed_in_values_lists_and_mappings(name):
    key = name.replace("=", "")
    found = config(
        f"data.target={name}",
        f"data.exclude=[{name},other]",
        f"data.categorical={name}",
        f"ablation.groups.{key}=[{name}]",
        f"odds.reference.{key}={name}",
        f"tracking.tags.team={name}",
    )
    assert (found.data.target, found.data.exclude, found.data.categorical) == (name, [name, "other"], [name])
    assert (found.ablation.groups, found.odds.reference) == ({key: [name]}, {key: name})
    assert found.tracking.tags == {"team": name}


@given(st.text("a1.,:=()[]{}$#'\" \\~é-", min_size=1, max_size=8))
def test_any_path_stays_as_typed(middle):
    assert config(f"data.path=x{middle}.csv").data.path == f"x{middle}.csv"


@pytest.mark.parametrize("name", NAMES)
def test_printed_config_gives_the_same_config(name, write, featimp):
    words = [f"data.target={name}", f"data.exclude=[{name}]", "model.params.C=1e-3", "split=holdout"]
    write("mine.yaml", featimp(*words, "--cfg", "job").stdout)
    assert config(name="mine") == config(*words)


def test_the_printed_config_keeps_interpolations_unless_asked(featimp, monkeypatch):
    words = ["seed=7", "tracking.run_name=${oc.env:TEAM}-${seed}", "--cfg", "job"]
    monkeypatch.delenv("TEAM", raising=False)
    assert yaml.safe_load(featimp(*words).stdout)["tracking"]["run_name"] == "${oc.env:TEAM}-${seed}"
    assert "TEAM" in featimp(*words, "--resolve").stderr
    monkeypatch.setenv("TEAM", "risk")
    assert yaml.safe_load(featimp(*words, "--resolve").stdout)["tracking"]["run_name"] == "risk-7"


@pytest.mark.parametrize("flags", [[], ["--resolve"]])
def test_the_printed_config_holds_no_credential(flags, featimp, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    monkeypatch.setenv("STORE", "postgresql://me:hunter2@db/x")
    words = ["tracking.uri=${oc.env:STORE}", "model.params.login=${oc.env:DB_PASSWORD}"]
    words += ["model.params.api_key=hunter2", "tracking.tags.copy=${model.params.api_key}"]
    done = featimp(*words, "--cfg", "job", *flags)
    assert (done.returncode, "hunter2" in done.stdout) == (0, False)


def test_names_in_a_file_need_no_quotes(write):
    write("a.yaml", "data: {target: no, exclude: [1.10, 007, on]}\nodds: {reference: {1.10: yes}}")
    found = config(name="a.yaml")
    assert (found.data.target, found.data.exclude) == ("no", ["1.10", "007", "on"])
    assert found.odds.reference == {"1.10": "yes"}


def test_hydras_own_grammar_still_works(monkeypatch):
    monkeypatch.setenv("TEAM", "risk")
    found = config(
        "data.target='it\\'s, ok'",
        "data.exclude=['a,b',\"c\"]",
        "+model.params.C=1e-3",
        "++model.params.class_weight={0:1,1:5}",
        "model.params.sizes=(4,)",
        "model.params.penalty=None",
        "tracking.run_name=${hydra:runtime.choices.model}-${seed}",
        "tracking.tags={team: ${oc.env:TEAM}}",
        "ablation.tolerance.accuracy=0.1",
        "~split.folds",
    )
    assert (found.data.target, found.data.exclude) == ("it's, ok", ["a,b", "c"])
    assert found.model.params == {"C": 0.001, "class_weight": {0: 1, 1: 5}, "sizes": [4], "penalty": None}
    assert (found.tracking.run_name, found.tracking.tags) == ("linear-0", {"team": "risk"})
    assert found.ablation.tolerance == {"accuracy": 0.1}


def test_users_groups_win_over_ours_and_their_file_over_groups(write):
    write("conf/model/linear.yaml", "params: {C: 7, tol: 0.1}")
    write("conf/model/tree.yaml", "_target_: sklearn.tree.DecisionTreeClassifier\nmax_depth: 2")
    write("conf/config.yaml", "defaults:\n  - data: wine\n  - _self_\nseed: 3\nsplit: {folds: 4}")
    found = config(folder="conf")
    assert (found.model.name, found.model.params) == ("linear", {"C": 7, "tol": 0.1})
    assert (found.data.name, found.seed, found.split.folds) == ("wine", 3, 4)
    assert config("model=tree", "model.max_depth=5", folder="conf").model.params == {"max_depth": 5}


def test_groups_and_experiments_win_over_a_file_that_holds_every_key(write):
    full = asdict(Config())
    full["data"] |= {"path": "churn.csv", "target": "churn"}
    full["model"]["params"] = {"C": 2}
    full["split"]["repeats"] = 3
    write("full.yaml", yaml.safe_dump(full))
    found = config("model=knn", "split=holdout", name="full")
    assert (found.model.name, found.model.params, found.data.path) == ("knn", {}, "churn.csv")
    assert (found.split.kind, found.split.repeats) == ("holdout", 3)
    digits, alone = config("experiment=digits_ablation", name="full"), config("experiment=digits_ablation")
    assert (digits.data, digits.model, digits.split.kind) == (alone.data, alone.model, "holdout")


def test_the_command_line_wins_over_an_experiment(write):
    found = config("experiment=digits_ablation", "model=knn", "split=kfold", "seed=1")
    assert (found.model.name, found.model._target_, found.model.params) == ("knn", None, {})
    assert (found.split.kind, found.data.name, found.seed) == ("kfold", "digits", 1)
    assert config("experiment=iris_odds", "data=wine").data.classes is None


def test_a_files_hyperparameters_stay_when_it_names_no_model(write):
    write("a.yaml", "model: {params: {C: 2}}")
    assert config("model=svm", name="a").model.params == {"C": 2}


def test_an_experiment_can_extend_another(write):
    header = "# @package _global_\n"
    write("c/experiment/base.yaml", f"{header}seed: 5\nmetrics: [f1]")
    write("c/experiment/more.yaml", f"{header}defaults:\n  - base\n  - override /model: svm\nseed: 6")
    write("c/config.yaml", "defaults:\n  - experiment: more")
    found = config(folder="c")
    assert (found.seed, found.metrics, found.model.name) == (6, ["f1"], "svm")
    assert config("experiment=null", folder="c").seed == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("data: {traget: y}", "data.target"),
        ("- a", "holds no keys"),
        ("a: [", "cannot be read"),
        ("data: 3", "data is 3"),
        ("data: {target: ???}", "cannot be read"),
        ("defaults: [3]", "defaults is"),
        ("defaults: [{model: svn}]", "'svm'"),
        ("hydra: 3", "hydra is 3"),
        ("split: {folds: null}", "split.folds is empty"),
    ],
)
def test_a_bad_file_is_explained(text, said, write, featimp):
    write("bad.yaml", text)
    done = featimp("-cn", "bad", "--cfg", "job")
    assert done.returncode == 2
    assert said in done.stderr


@pytest.mark.parametrize(
    "file", sorted(CONF.glob("*/*.yaml")), ids=lambda file: f"{file.parent.name}={file.stem}"
)
def test_every_built_in_config_builds(file):
    found = compose([f"{file.parent.name}={file.stem}"], Own())
    if file.stem == "logged":
        with pytest.raises(InputError, match=r"model\.uri"):
            Source(found)
    else:
        chosen = Source(found).choose()
        assert len(chosen.model.fit(chosen.data.X[::6], chosen.data.y[::6]).predict(chosen.data.X[:3])) == 3


def test_the_manual_lists_every_key_with_its_default():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `([\w.]+)` \| `([^`]*)` \|", page, re.MULTILINE))
    assert set(listed) == set(KEYS)
    usual = asdict(config())
    for key, default in listed.items():
        section, _, name = key.partition(".")
        assert yaml.safe_load(default) == (usual[section][name] if name else usual[section]), key


def test_the_help_names_only_real_keys():
    named = re.findall(r"\b(?:data|split|odds|ablation|elimination|compute|tracking)\.[a-z_]+", str(HELP))
    assert named
    assert set(named) <= set(KEYS)
