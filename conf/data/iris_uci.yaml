name: iris_uci
