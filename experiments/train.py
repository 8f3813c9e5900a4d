"""`python -m experiments.train` is `bieru train`."""

import sys

from bieru_jax.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
