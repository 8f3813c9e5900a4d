"""Commands for researchers, run from a clone."""
