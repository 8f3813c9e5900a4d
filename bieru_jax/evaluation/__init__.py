"""Scores, calibration, figures and the HTML report."""
