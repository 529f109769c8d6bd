# @package _global_
# The classic drop-column study: an unscaled RBF SVM on one split of the digits, by accuracy.
defaults:
  - override /data: digits
  - override /split: holdout

model:
  _target_: sklearn.svm.SVC
  params:
    kernel: rbf
    gamma: scale
split:
  test_size: 0.2
  stratify: false
metrics: [accuracy]
seed: 42
