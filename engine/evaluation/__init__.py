"""Metrics, calibration and uncertainty: arrays in, small records and tables out."""
