# @package _global_
# The classic odds ratios: a penalised logistic model of setosa against versicolor, on UCI's copy of iris.
defaults:
  - override /data: iris_uci

data:
  classes: [setosa, versicolor]
  positive_class: versicolor
model:
  _target_: sklearn.pipeline.Pipeline
  params:
    steps:
      - [scale, {_target_: featimp_mlflow.models.steps.SampleSDScaler}]
      - [logistic, {_target_: sklearn.linear_model.LogisticRegression, solver: liblinear}]
odds:
  fit: model
