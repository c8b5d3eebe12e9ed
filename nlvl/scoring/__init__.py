"""Metrics, baselines, calibration and prediction files. Nothing here imports torch."""
