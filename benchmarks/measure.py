"""Clocks and peak memory. Each measurement gets a process of its own, and is timed alone."""

import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

Result = dict[str, Any]
ROOT = Path(__file__).parent.parent
BIERU = [sys.executable, "-m", "bieru_jax"]
_TAKES_TURNS, _READY = "BENCHMARK_TAKES_TURNS", "ready\n"


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def await_turn() -> None:
    """In a job, wait until no other is at work."""
    if os.environ.pop(_TAKES_TURNS, None):
        print(_READY, end="", flush=True)
        sys.stdin.read()


def steady(work: Callable[[], Any], repeats: int = 3, at_least: float = 1.0) -> Result:
    """The median of the calls after the first, and the first's excess, which is compilation.

    `work` must return only when its result is ready.
    """
    first, times = seconds(work), list[float]()
    await_turn()
    while len(times) < repeats or sum(times) < at_least:
        times.append(seconds(work))
    median = statistics.median(times)
    return {"seconds": median, "compile": max(0.0, first - median)}


class _Process(ExitStack):
    """With an empty cache, unless one is given."""

    def __init__(self, arguments: Sequence[Any], cache: Path | None, **variables: str) -> None:
        super().__init__()
        variables["BIERU_CACHE_DIR"] = str(
            cache or self.enter_context(tempfile.TemporaryDirectory())
        )
        variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # waiting jobs share the GPU's memory
        self.errors = self.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        self.began = time.perf_counter()
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.errors}
        self.child = self.enter_context(
            subprocess.Popen(
                list(map(str, arguments)),
                cwd=ROOT,
                env=os.environ | variables,
                text=True,
                **streams,
            )
        )

    def finish(self, output: str = "") -> Result:
        self.child.stdin.close()
        output += self.child.stdout.read()
        _, status, usage = os.wait4(self.child.pid, 0)
        elapsed = time.perf_counter() - self.began
        if status:
            self.errors.seek(0)
            raise RuntimeError(f"{self.child.args} failed:\n{self.errors.read()[-3000:]}")
        unit = 2**20 if sys.platform == "darwin" else 2**10
        return {"seconds": elapsed, "peak_mb": usage.ru_maxrss / unit, "output": output}


def command(arguments: Sequence[Any], cache: Path | None = None) -> Result:
    """Time a process from start to exit."""
    with _Process(arguments, cache) as process:
        return process.finish()


@dataclass
class Job:
    """A call of `module.function` of this package, which times itself."""

    function: str
    arguments: dict[str, Any]
    result: Result = field(default_factory=dict)

    @property
    def command(self) -> list[str]:
        arguments = json.dumps(self.arguments, default=str)
        return [sys.executable, "-m", "benchmarks.measure", self.function, arguments]


def run_jobs(jobs: Sequence[Job]) -> None:
    """Start and compile side by side; once all are waiting, time each in turn."""
    with ExitStack() as held:
        started = [
            held.enter_context(_Process(j.command, None, **{_TAKES_TURNS: "1"})) for j in jobs
        ]
        said = ["".join(takewhile(_READY.__ne__, process.child.stdout)) for process in started]
        for job, process, output in zip(jobs, started, said, strict=True):
            done = process.finish(output)
            job.result = {"peak_mb": done["peak_mb"]} | json.loads(done["output"].splitlines()[-1])


def isolated(function: str, **arguments: Any) -> Result:
    run_jobs([job := Job(function, arguments)])
    return job.result


def _device_peak() -> Result:
    """On an accelerator, its memory counts in place of the host's."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return {"peak_mb": torch.cuda.max_memory_allocated() / 2**20}
    if sys.argv[1].startswith("ours.") and (used := sys.modules["jax"].devices()[0].memory_stats()):
        return {"peak_mb": used["peak_bytes_in_use"] / 2**20}
    return {}


if __name__ == "__main__":
    module, _, name = sys.argv[1].rpartition(".")
    called = getattr(importlib.import_module(f"benchmarks.{module}"), name)
    times_itself = _TAKES_TURNS in os.environ
    print(json.dumps(called(**json.loads(sys.argv[2])) | _device_peak()), flush=True)
    if times_itself:
        os._exit(0)  # the next job need not wait for this one to tidy up
