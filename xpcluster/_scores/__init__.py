"""Scores of a partition, and the choice of k."""
