kind: holdout
