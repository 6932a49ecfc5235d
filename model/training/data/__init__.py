"""Datasets, validation folds, input encoding and the novelty detector."""
