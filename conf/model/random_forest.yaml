name: random_forest
