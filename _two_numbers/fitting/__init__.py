"""Baselines, readouts and estimators, fitted on training rows."""
