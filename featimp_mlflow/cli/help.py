"""What `--help` prints."""

_OPTIONS = """\
Options
  -cd, --config-dir DIR    your own config files, which win over the built-in
  -cn, --config-name FILE  your own top config file
  -c, --cfg job            print the config and run nothing
  --resolve                with --cfg, fill in each ${...}"""

_STORE = """\
  tracking.uri=URI         the store (MLFLOW_TRACKING_URI, else ./mlflow.db)
  output=DIR               also copy the tables, charts and report to DIR"""

HELP = {
    "study": f"""\
featimp: which features does your model need, and how sure can you be?

Examples
  featimp                                    a study of a bundled data set
  featimp data.path=churn.csv data.target=churn model=random_forest
  featimp -m model=linear,svm,random_forest  a sweep, with a comparison
  featimp eliminate data=diabetes            which features can go

Commands (each has its own --help)
  featimp [KEY=VALUE ...]                    retrain without each feature
  featimp eliminate [KEY=VALUE ...]          remove the weakest, one by one
  featimp summarize RUN_ID                   rebuild tables and charts
  featimp compare STUDY STUDY ...            stored studies side by side
  featimp resume RUN_ID                      go on with a stopped run

Data
  data=NAME                breast_cancer, digits, iris, wine or diabetes
  data.path=FILE           CSV, TSV, Excel or Parquet
  data.target=COLUMN       what to predict
  data.exclude=[A,B*]      also data.features, data.include, data.categorical
  data.weight=COLUMN       also data.positive_class, data.task
  data.target_transform=log

Model
  model=NAME               linear (default), svm, random_forest, knn,
                           gradient_boosting, lightgbm or xgboost
  model.params.NAME=VALUE  a hyperparameter
  model._target_=CLASS     any scikit-learn estimator
  model=logged model.uri=models:/churn/3

Measuring
  split=NAME               kfold (default), holdout, group or time
  split.folds=5            also split.repeats, split.column, split.test_size,
                           split.test_path
  metrics=[roc_auc,f1]     scikit-learn scorer names; the first ranks
  ablation.groups.NAME=[A,B*]   columns to drop together
  ablation.tolerance=0.01  the size below which a delta is negligible
  odds.enabled=false       also odds.fit, odds.reference.COLUMN, odds.missing
  seed=0

Running and storing
  compute.n_jobs=2         all cores by default
  compute=dask compute.address=tcp://HOST:8786
  tracking.run_name=NAME   also tracking.experiment, tracking.tags.KEY
{_STORE}

{_OPTIONS}
  -m, --multirun           a study for each combination of A,B,C values
  --version

Exit codes: 0 done, 1 some work failed, 2 bad input, 130 interrupted.""",
    "eliminate": f"""\
featimp eliminate: remove the weakest feature, round after round.

Examples
  featimp eliminate data=diabetes
  featimp eliminate data.path=churn.csv data.target=churn \\
      elimination.n_features=5 elimination.keep=[tenure]
  featimp --config-name out/selected.yaml    a study on what was selected

Keys, besides those of `featimp --help`
  elimination.n_features=N   stop at N features
  elimination.tolerance=T    stop before the score falls by more than T
                             (with neither: the smallest set within one
                             standard error of the best)
  elimination.keep=[A,B*]    features that never leave
  elimination.test=0.2       the share of rows held out from every choice
{_STORE}

{_OPTIONS}""",
    "summarize": f"""\
featimp summarize: rebuild a run's tables, charts and report from the store.

Examples
  featimp summarize RUN_ID
  featimp summarize RUN_ID output=review

RUN_ID is a study, an elimination, a sweep or a comparison. No data is read.

Keys
{_STORE}""",
    "compare": f"""\
featimp compare: put stored studies side by side.

Examples
  featimp compare RUN_ID RUN_ID
  featimp compare november december          by run name
  featimp compare model=linear model=svm     two studies of a sweep
  featimp compare tag:team=risk              every study with this tag

Keys
  tracking.run_name=NAME   also tracking.experiment, tracking.tags.KEY
{_STORE}""",
    "resume": f"""\
featimp resume: go on with a study, elimination or sweep that was stopped.

Examples
  featimp resume RUN_ID
  featimp resume RUN_ID data.path=moved/churn.csv compute.n_jobs=4

Finished children are kept. Changed data, folds or model are refused.
A sweep finishes its stopped studies, then runs the jobs that had not begun.

Keys and options
  --trust                  build a stored model that is not built in; a
                           stored config can run code, so read it first
  compute.n_jobs=2         also compute=dask compute.address=...
{_STORE}""",
}
