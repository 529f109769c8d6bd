name: gradient_boosting
