"""transformers on PyTorch, on length-sorted batches."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.measure import Result, steady
from benchmarks.peers.device import DEVICE, ON_GPU, one_pass, use_precision
from benchmarks.workloads import utterances
from bieru_jax.config.options import Precision
from bieru_jax.runtime.heap import keep_freed_memory

Batch = tuple[torch.Tensor, torch.Tensor]  # token ids, and which are not padding


def load(name: str) -> tuple[Any, Any]:
    return AutoModel.from_pretrained(name).to(DEVICE), AutoTokenizer.from_pretrained(name)


def token_ids(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    backend = tokenizer.backend_tokenizer  # its wrapper is slow
    backend.no_padding()
    backend.enable_truncation(min(512, tokenizer.model_max_length))
    return [each.ids for each in backend.encode_batch_fast(texts)]


def padded(ids: list[list[int]]) -> Batch:
    lengths = np.array([len(each) for each in ids])
    mask = np.arange(lengths.max()) < lengths[:, None]
    grid = np.zeros(mask.shape, np.int64)
    grid[mask] = list(chain.from_iterable(ids))
    return torch.from_numpy(grid).to(DEVICE), torch.from_numpy(mask).to(DEVICE)


def _sorted_batches(ids: list[list[int]], size: int) -> list[Batch]:
    ids = sorted(ids, key=len)
    return [padded(ids[start : start + size]) for start in range(0, len(ids), size)]


def pooled(model: Any, batch: Batch, autocast: bool = False) -> torch.Tensor:
    ids, mask = batch
    # Given a mask of four axes, a model does not wait for the device to inspect it. MPNet would
    # add such a mask to its scores, and so attend to the padding.
    attended = mask if model.config.model_type == "mpnet" else mask[:, None, None]
    with torch.autocast(DEVICE, torch.bfloat16, enabled=autocast, cache_enabled=False):
        states = model(ids, attended).last_hidden_state
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


@torch.inference_mode()
def encode(name: str, count: int, long: bool, precision: Precision = "auto") -> Result:
    keep_freed_memory()
    (model, tokenizer), texts = load(name), utterances(count, long)
    model.to(torch.bfloat16 if use_precision(precision) else torch.float32)
    size = (8 if long else 32) * (16 if ON_GPU else 1)

    def run() -> torch.Tensor:
        batches = _sorted_batches(token_ids(tokenizer, texts), size)
        return torch.cat([pooled(model, batch) for batch in batches]).cpu()

    return steady(run)


def fine_tune(
    name: str, count: int, long: bool, tokens_per_step: int, precision: Precision = "auto"
) -> Result:
    keep_freed_memory(large_steps=True)
    (model, tokenizer), bfloat16 = load(name), use_precision(precision)
    model.train().embeddings.word_embeddings.requires_grad_(False)
    head = torch.nn.Linear(model.config.hidden_size, 6).to(DEVICE)
    weights = [w for w in (*model.parameters(), *head.parameters()) if w.requires_grad]
    optimizer = torch.optim.AdamW(weights, 1e-5, fused=True, capturable=ON_GPU)
    ids = token_ids(tokenizer, utterances(count, long))
    size = round(tokens_per_step / np.mean([len(each) for each in ids]))

    def step(batch: Batch) -> None:
        optimizer.zero_grad()
        scores = head(pooled(model, batch, bfloat16).float())
        labels = torch.arange(len(scores), device=DEVICE) % 6
        torch.nn.functional.cross_entropy(scores, labels).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()

    return steady(one_pass(step, _sorted_batches(ids, size)))
