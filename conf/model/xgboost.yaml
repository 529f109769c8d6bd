name: xgboost
