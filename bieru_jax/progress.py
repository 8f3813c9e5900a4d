"""Notices and progress bars. Both go to standard error, and follow the `bieru_jax` logger."""

import logging
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("bieru_jax")


def bar(items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A bar that shows on a terminal, once the work has lasted long enough to need one."""
    hidden = None if log.isEnabledFor(logging.INFO) else True
    return tqdm(items, disable=hidden, leave=False, delay=0.3, **options)
