name: lightgbm
