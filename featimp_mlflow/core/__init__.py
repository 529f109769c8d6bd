"""The problem, its folds and subsets, and the statistics. Imports nothing of ours but `errors`."""
