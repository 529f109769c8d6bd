"""The built-in models, and the preprocessing that goes in front of a bare estimator."""
