"""Timings and parameter counts, run from a clone; the only place where PyTorch is timed."""
