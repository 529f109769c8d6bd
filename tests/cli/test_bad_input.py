import shlex

import pytest

FILE = "data.path=churn.csv data.target=churn"
CASES = [
    ("data.path=gone.csv data.target=y", "gone.csv", "data.path"),
    ("data.path=churn.csv", "data.target", "'tenure'"),
    ("data.path=churn.csv data.target=chrun", "'chrun'", "Did you mean 'churn'"),
    ("churn.csv", "KEY=VALUE", "data.path=churn.csv"),
    ("data=churn.csv", "name of a config", "data.path=churn.csv"),
    ("data.traget=y", "'data.traget'", "'data.target'"),
    ("+data.traget=y", "'data.traget'", "'data.target'"),
    ("target=y", "'target'", "'data.target'"),
    ("model=forest", "'forest'", "random_forest"),
    ("model=", "model=", "Write"),
    ("model=linear,svm", "several", "-m"),
    ("seed=1,2", "several", "-m"),
    ("model.C=1", "'model.C'", "model.params.C"),
    ("model.params.Cc=1", "Cc", "'C'"),
    ("model.params.C=-1", "C=-1", "model.params"),
    ("model.params=3", "model.params", "dictionary"),
    ("model._target_=sklearn.nope.Tree", "sklearn.nope", "model._target_"),
    ("model._target_=sklearn.preprocessing.StandardScaler", "StandardScaler", "predict"),
    ("model._target_=builtins.dict", "dict", "classifier or regressor"),
    ("model._target_=sklearn.svm.SVC model.params.C=-1", "'C'", "-1"),
    ("model._target_=sklearn.svm.SVC model.params.a__b=1", "'a'", "model.params"),
    ("model._target_=sklearn.svm.SVC data.task=regression", "classifier", "data.task"),
    (f"{FILE} model._target_=sklearn.svm.SVR", "regression", "classifier"),
    ("model=logged", "model.uri", "models:/"),
    ("model=logged model.uri=models:/none/1", "models:/none/1", "model.uri"),
    ("experiment=nope", "'nope'", "iris_odds"),
    ("experiment=nope.yaml", "nope.yaml", "file"),
    ("experiment=é", "é", "experiment"),
    (f"{FILE} data.classes=[yes]", "class", "data."),
    ("data.path=one.csv data.target=churn", "only one class", "data.target"),
    (f"{FILE} split.folds=500", "500", "split.folds"),
    ("split.folds=1", "1", "split.folds"),
    ("split.folds=many", "'many'", "integer"),
    ("split.repeats=0", "0", "split.repeats"),
    ("split.test_size=0.3", "holdout", "split=holdout"),
    ("split=holdout split.test_size=1.5", "1.5", "split.test_size"),
    ("split=holdout split.folds=3", "split.folds", "split=kfold"),
    ("split=group", "split.column", "belong together"),
    (f"{FILE} split=time split.column=plan", "'plan'", "dates"),
    ("data=iris metrics=[f1]", "f1", "f1_macro"),
    ("metrics=[acuracy]", "acuracy", "'accuracy'"),
    ("metrics=[]", "metric", "metrics"),
    ("model=svm metrics=[neg_log_loss]", "neg_log_loss", "roc_auc"),
    (f"{FILE} data.exclude=[tenur]", "'tenur'", "'tenure'"),
    (f"{FILE} data.positive_class=maybe", "maybe", "yes"),
    (f"{FILE} data.weight=plan", "'plan'", "data.weight"),
    (f"{FILE} ablation.groups.g=[zz*]", "zz*", "'tenure'"),
    (f"{FILE} odds.reference.plan=gold", "gold", "basic"),
    ("ablation.groups=[a]", "ablation.groups", "NAME"),
    ("ablation.tolerance=-1", "-1", "tolerance"),
    ("ablation.engine=fast", "'fast'", "refit"),
    ("compute.n_jobs=0", "0", "n_jobs"),
    ("seed=-1", "seed", "0"),
    ("tracking.tags.a,b=1", "'a,b'", "letters"),
    ("tracking.run_name=${oc.env:NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE", "Correct"),
    ("output=churn.csv/x", "churn.csv", "folder"),
    ("elimination.n_features=2", "elimination.n_features", "featimp eliminate"),
    ("eliminate data=iris elimination.n_features=9", "9", "n_features"),
    ("eliminate -m seed=1,2", "sweep", "-m"),
    ("sumarize 1", "'sumarize'", "'summarize'"),
    ("summarize", "one run id", "--help"),
    ("summarize 123", "123", "tracking.uri"),
    ("summarize 123 seed=1", "seed=1", "Leave it out"),
    ("summarize 123 --cfg job", "--cfg", "Leave it out"),
    ("resume 123 trackng.uri=x", "'trackng.uri'", "'tracking.uri'"),
    ("compare", "two", "Name"),
    ("--trust", "--trust", "Leave it out"),
    ("--nope", "--nope", "--help"),
    ("-cn gone", "gone.yaml", "--config-name"),
    ("-cd gone", "'gone'", "folder"),
    ("-m model=linear,svn", "'svn'", "'svm'"),
    ("-m data.path=gone.csv model=linear,svm", "gone.csv", "data.path"),
    ("-m model.params.C=-1,-2", "all 2 jobs", "model.params"),
    ("-m output=a,b", "output", "one value"),
    ("-m seed=range(0)", "no jobs", "range"),
    ("-m seed=interval(0,1)", "INTERVAL", "Correct"),
    ("-m seed=0,1 hydra/launcher=nope", "'nope'", "basic"),
]


@pytest.mark.parametrize(("line", "cause", "way_out"), CASES, ids=[case[0] for case in CASES])
def test_bad_input_gets_one_message_and_leaves_no_run(line, cause, way_out, churn, stored, featimp):
    churn.assign(churn="no").to_csv("one.csv", index=False)
    done = featimp(*shlex.split(line))
    assert (done.returncode, done.stdout) == (2, "")
    [message] = done.stderr.splitlines()
    assert message.startswith("error: ")
    assert cause in message
    assert way_out in message
    assert stored.runs() == []
