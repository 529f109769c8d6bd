# Every key, with its type and default, is in featimp_mlflow/cli/schema.py and docs/configuration.md.
defaults:
  - data: breast_cancer
  - model: linear
  - split: kfold
  - compute: local
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

# MLflow keeps the results, so Hydra leaves no folders of its own.
hydra:
  run:
    dir: .
  output_subdir: null
  job:
    chdir: false
