"""PyTorch's settings, and CUDA graphs, which take Python out of a step on a GPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from bieru_jax.config.options import Precision

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
torch.set_flush_denormal(True)
torch.backends.cuda.matmul.allow_tf32 = True  # as JAX does


def has_bfloat16() -> bool:
    """Whether the device multiplies bfloat16 in hardware."""
    if ON_GPU:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def use_precision(precision: Precision) -> bool:
    """Match bieru-jax's `--precision`. Gives whether an encoder's products are in bfloat16."""
    torch.backends.cuda.matmul.allow_tf32 = precision != "float32"
    return precision == "bfloat16" or (precision == "auto" and has_bfloat16())


class _Graph:
    """A step's kernels, recorded. Each batch has its own, so the peer pays for no padding."""

    def __init__(self, step: Callable[[], Any], pool: Any) -> None:
        self.step = step  # keeps alive the tensors whose addresses the graph holds
        self.graph = torch.cuda.CUDAGraph()
        self.graph.capture_begin(pool=pool)
        step()
        self.graph.capture_end()

    def __call__(self) -> None:
        self.graph.replay()


def _graphs(steps: Sequence[Callable[[], Any]]) -> list[_Graph]:
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for step in steps:  # libraries and the optimiser set themselves up before the capture
            step()
        torch.cuda.synchronize()
        pool = torch.cuda.graph_pool_handle()
        return [_Graph(step, pool) for step in steps]


def one_pass(
    step: Callable[[Any], Any], batches: Sequence[Any], graphs: bool = ON_GPU
) -> Callable[[], None]:
    """A function that takes `step` on each batch, and waits for the last."""
    steps: Sequence[Callable[[], Any]] = [partial(step, batch) for batch in batches]
    if graphs:
        steps = _graphs(steps)

    def run() -> None:
        for each in steps:
            each()
        if ON_GPU:
            torch.cuda.synchronize()

    return run
