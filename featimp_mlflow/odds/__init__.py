"""Logistic fits and their odds ratios."""
