"""Spreading seeds over the devices: split the batch where it is large enough, else the seeds."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from queue import SimpleQueue
from threading import Event
from typing import TypeVar

import jax

from bieru_jax.errors import BieruError
from bieru_jax.runtime.devices import Layout, core_count
from bieru_jax.runtime.hosts import share

T = TypeVar("T")
MOST_THREADS = 8


def layouts_for(rows: int, seeds: int, everywhere: Layout) -> list[Layout]:
    """A layout for each seed that this process trains at one time, in batches of `rows`."""
    local = Layout.local()
    if 1 < len(everywhere) <= rows:
        return [everywhere]
    singles = [Layout((device,), everywhere.float32) for device in local.devices]
    if len(local) == 1 and local.on_cpu:
        # One small step cannot fill the cores, so threads share its executable. One more seed than
        # fits is cheaper run with the others than left to run alone at the end.
        singles *= min(MOST_THREADS, 3 * core_count())
    return singles[:seeds]


def _side_by_side(
    train: Callable[[int, Layout], T], seeds: Sequence[int], layouts: list[Layout], stop: Event
) -> Iterator[T]:
    if len(layouts) == 1:
        yield from (train(seed, layouts[0]) for seed in seeds)
        return
    free: SimpleQueue[Layout] = SimpleQueue()
    for layout in layouts:
        free.put(layout)

    def run(seed: int) -> T:
        layout = free.get()
        try:
            return train(seed, layout)
        finally:
            free.put(layout)

    with ThreadPoolExecutor(len(layouts)) as pool:
        try:
            yield from (job.result() for job in as_completed([pool.submit(run, s) for s in seeds]))
        except BaseException:
            stop.set()  # only the main thread hears Ctrl-C
            raise


def each_seed(
    train: Callable[[int, Layout], T], seeds: Sequence[int], layouts: list[Layout], stop: Event
) -> Generator[T]:
    """Every seed's result, in every process, as soon as it is ready."""
    hosts, me = jax.process_count(), jax.process_index()
    if hosts == 1 or layouts[0].spans_hosts:
        yield from _side_by_side(train, seeds, layouts, stop)
        return
    at_once = hosts * len(layouts)
    for start in range(0, len(seeds), at_once):
        mine: list[T] | BieruError
        try:
            mine = list(
                _side_by_side(train, seeds[start : start + at_once][me::hosts], layouts, stop)
            )
        except BieruError as error:
            mine = error  # `share` raises it everywhere
        for host in range(hosts):
            yield from share(partial(lambda result: result, mine), host)
