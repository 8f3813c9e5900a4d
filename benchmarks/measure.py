"""Clocks and peak memory. Each measurement gets a process of its own, one at a time."""

import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Result = dict[str, Any]
ROOT = Path(__file__).parent.parent
BIERU = [sys.executable, "-m", "bieru_jax"]


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def steady(work: Callable[[], Any], repeats: int = 3, at_least: float = 1.0) -> Result:
    """The median of the calls after the first, and the first's excess, which is compilation.

    `work` must return only when its result is ready.
    """
    first, times = seconds(work), list[float]()
    while len(times) < repeats or sum(times) < at_least:
        times.append(seconds(work))
    median = statistics.median(times)
    return {"seconds": median, "compile": max(0.0, first - median)}


def command(arguments: Sequence[Any], cache: Path | None = None) -> Result:
    """Time a process from start to exit, with an empty cache unless one is given."""
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("w+") as errors:
        environment = os.environ | {"BIERU_CACHE_DIR": str(cache or empty)}
        start = time.perf_counter()
        with subprocess.Popen(
            list(map(str, arguments)),
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process:
            output = process.stdout.read().decode()
            _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        if status:
            errors.seek(0)
            raise RuntimeError(f"{arguments} failed:\n{errors.read()[-3000:]}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return {"seconds": elapsed, "peak_mb": usage.ru_maxrss / unit, "output": output}


def worker(function: str, **arguments: Any) -> list[str]:
    """The command that calls `module.function` of this package."""
    return [
        sys.executable,
        "-m",
        "benchmarks.measure",
        function,
        json.dumps(arguments, default=str),
    ]


def isolated(function: str, **arguments: Any) -> Result:
    process = command(worker(function, **arguments))
    return json.loads(process["output"].splitlines()[-1]) | {"peak_mb": process["peak_mb"]}


if __name__ == "__main__":
    module, _, name = sys.argv[1].rpartition(".")
    called = getattr(importlib.import_module(f"benchmarks.{module}"), name)
    print(json.dumps(called(**json.loads(sys.argv[2]))))
