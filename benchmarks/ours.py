"""bieru-jax's side of each timing, through the code that training and prediction run."""

from dataclasses import replace
from itertools import cycle
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.measure import Result, in_turns, seconds, steady
from benchmarks.workloads import dialogues, utterances
from bieru_jax import BiERU, Predictor
from bieru_jax.config import papers
from bieru_jax.config.options import Precision
from bieru_jax.config.presets import FINE_TUNING
from bieru_jax.data.conversations import Conversations
from bieru_jax.encoders.packing import tokenize
from bieru_jax.encoders.pretrained import load_pretrained
from bieru_jax.encoders.seov import SEOV
from bieru_jax.encoders.text_encoder import TextEncoder
from bieru_jax.models import MODELS
from bieru_jax.runtime.devices import Layout, bfloat16_is_faster, initial_weights
from bieru_jax.runtime.heap import keep_freed_memory
from bieru_jax.targets import Classes, Ratings
from bieru_jax.training.context import ContextStage
from bieru_jax.training.loop import Stage
from bieru_jax.training.tagger import Tagger, Weights
from bieru_jax.training.task import Task
from bieru_jax.training.utterances import UtteranceStage
from bieru_jax.training.workspace import Workspace


def hardware() -> Result:
    from experiments.tables import hardware

    size = 2048 if Layout.local().on_cpu else 8192

    def peak(kind: str) -> float:
        x = jax.random.normal(jax.random.key(0), (size, size), kind)
        product = jax.jit(lambda x: jnp.matmul(x, x, preferred_element_type="float32"))
        # For long enough that a busy neighbour does not lower the rate that every row is held to.
        times = in_turns(lambda: product(x).block_until_ready(), repeats=2, at_least=3)
        return 2 * size**3 / min(times)

    kinds = ("float32", "bfloat16")[: 1 + bfloat16_is_faster()]
    return {
        "hardware": hardware(),
        "platform": jax.default_backend(),
        "peak_flops": {kind: peak(kind) for kind in kinds},
        "tokens_per_step": FINE_TUNING.batch_size,
    }


def _matrix_flop(params: Any) -> int:
    """For one turn or token, if each matrix multiplies it once. It leaves out attention."""
    return 2 * sum(weight.size for weight in jax.tree.leaves(params) if weight.ndim > 1)


def _context_flop(params: Any, data: Conversations) -> int:
    second_direction = params.get("eru", {}).get("tfe")  # tied weights are used twice
    return data.turn_count * _matrix_flop((params, second_direction))


def _encoder_work(encoder: TextEncoder, texts: list[str], passes: int = 1) -> Result:
    params, network = encoder.variables["params"], encoder.network
    each = _matrix_flop(params | {"positions": None})
    lengths = tokenize(encoder.tokenizer, texts).lengths
    flop = each * lengths.sum() + 4 * network.layers * network.width * np.square(lengths).sum()
    if network.pooling == "first":  # most of the last layer is needed for one token only
        block = params[f"block_{network.layers - 1}"]
        last = [block["attention"]["out"], block["feed_forward"]]
        flop -= _matrix_flop(last) * (lengths - 1).sum()
    return {"flop": passes * int(flop), "products": "bfloat16" if network.bfloat16 else "float32"}


def _task(data: Conversations, classes: int) -> Task:
    target = Ratings() if classes == 1 else Classes(tuple(map(str, range(classes))))
    return Task(target, data, data.take([0]))


def _epochs(stage: Stage) -> Result:
    state, constants = stage.layout.replicate(stage.start(0))

    def run() -> None:
        nonlocal state
        for batch in stage.batches(np.random.default_rng(0)):
            state = stage.step(state, constants, batch)
        jax.block_until_ready(state)

    return steady(run)


def epoch(
    model: str, lengths: Any, batch: int = 1, width: int = 100, classes: int = 6, **options: Any
) -> Result:
    keep_freed_memory(large_steps=batch > 8)  # as `bieru train` does
    schedule = replace(papers.BIERU["iemocap", "emotion"], batch_size=batch)
    tagger = Tagger(MODELS[model](classes, schedule.dropout, **options))
    data = dialogues(lengths, width, classes)
    stage = ContextStage(
        tagger, Weights(), _task(data, classes), schedule, Layout.local(), Workspace()
    )
    compiling = seconds(stage.compile)
    flop = 3 * _context_flop(stage.start(0)[0].params, data)
    return _epochs(stage) | {"compile": compiling, "flop": flop}


def bare_apply(lengths: list[int]) -> Result:
    keep_freed_memory()
    model, data = BiERU(6), dialogues(lengths)
    inputs = jax.device_put(
        (data.inputs.reshape(len(data), -1, 100), np.ones((len(data), lengths[0]), bool))
    )
    variables, apply = jax.device_put(initial_weights(model, 0, *inputs)), jax.jit(model.apply)
    work = {"flop": _context_flop(variables["params"], data)}
    return steady(lambda: apply(variables, *inputs).block_until_ready()) | work


def inference(lengths: Any) -> Result:
    """As `Predictor` labels vectors, its own batching included."""
    keep_freed_memory()
    tagger, data, layout = Tagger(BiERU(6)), dialogues(lengths), Layout.local()
    params = initial_weights(tagger.model, 0, data.inputs[None, :1], np.ones((1, 1), bool))
    weights = layout.replicate(Weights(context=params["params"]))
    work = {"flop": _context_flop(params["params"], data)}
    return steady(lambda: tagger.tag(weights, data, layout)) | work


def encode(name: str, count: int, long: bool, precision: Precision = "auto") -> Result:
    keep_freed_memory()
    encoder, texts = load_pretrained(name).with_precision(precision), utterances(count, long)
    return steady(lambda: encoder.encode(texts)) | _encoder_work(encoder, texts)


def fine_tune(name: str, count: int, long: bool, precision: Precision = "auto") -> Result:
    keep_freed_memory(large_steps=True)
    texts = utterances(count, long)
    data = replace(dialogues([count]), texts=texts)
    encoder = load_pretrained(name).with_precision(precision)
    seov = initial_weights(SEOV(6), 0, np.zeros((1, encoder.network.width), np.float32))["params"]
    stage = UtteranceStage(encoder, seov, _task(data, 6), FINE_TUNING)
    return _epochs(stage) | _encoder_work(encoder, texts, passes=3)


def live_turn(texts: list[str]) -> Result:
    keep_freed_memory()
    chat, turns = Predictor.load().chat(), cycle(texts)
    compiling = seconds(lambda: [chat.add(text) for text in texts])
    result = steady(lambda: chat.add(next(turns)), len(texts))
    return result | {"compile": compiling - len(texts) * result["seconds"]}
