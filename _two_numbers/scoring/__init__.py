"""Metrics, resampling, the held-out table, CPG and its split, intervals, and the claim."""
