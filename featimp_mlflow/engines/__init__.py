"""Engines turn a fold and a batch of subsets into held-out predictions. They never score."""
