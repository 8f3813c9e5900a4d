from dataclasses import replace

import jax
import numpy as np
import pytest

from bieru_jax.config.options import TrainOptions
from bieru_jax.data.batching import gather
from bieru_jax.data.datasets import load_dataset
from bieru_jax.encoders.seov import SEOV
from bieru_jax.models import MODELS, TwoPass
from bieru_jax.runtime.devices import initial_weights
from bieru_jax.training import encoding, joint
from bieru_jax.training.context import ContextStage, dialogue_loss
from bieru_jax.training.defaults import choose_recipe
from bieru_jax.training.tagger import Tagger, Weights
from bieru_jax.training.task import Task
from bieru_jax.training.utterances import UtteranceStage
from bieru_jax.training.workspace import Store, Workspace
from tests.helpers import rows


def prepared(encoder, model, precision="float32"):
    data = load_dataset(rows())
    options = TrainOptions(encoder=str(encoder), model=model, batch_size=4, precision=precision)
    recipe = choose_recipe(options, data)
    encoder = encoding.starting_encoder(recipe, data.train, None)
    splits = (encoding.with_vectors(encoder, s, Store()) for s in (data.train, data.validation))
    task, tagger = Task(data.target, *splits), Tagger.of(recipe)
    stage = ContextStage(tagger, Weights(), task, recipe.context, encoder.layout, Workspace())
    return encoder, recipe, stage


def test_the_joint_steps_three_passes_give_the_gradient_of_the_whole(tiny_bert, monkeypatch):
    monkeypatch.setattr(joint, "TOKENS_AT_ONCE", 64)
    encoder, recipe, context = prepared(tiny_bert, "utterance")
    weights = Weights(context.start(0)[0].params)
    stage = joint.JointStage(encoder, context, weights, replace(recipe.joint, dropout=0))
    state, constants = stage.layout.replicate(stage.start(0))
    grid = max(stage.batches(np.random.default_rng(0)), key=lambda grid: (grid >= 0).sum())
    assert len(joint.plan_training(stage.tokens.lengths, grid[grid >= 0], 64, 1)) > 1

    def loss(params):
        q = jax.numpy.zeros((len(stage.tokens.lengths) + 1, 16))
        for tokens, utterances in stage.tokens.batches(stage.tokens.encoding_plan(1024, 1)):
            variables = {**encoder.frozen, "params": params.encoder}
            q = q.at[utterances].set(encoder.network.apply(variables, tokens))
        batch = gather(grid, *context.columns)._replace(features=q[grid])
        arguments = params.tagger, batch, constants.hyperparameters, state.step
        return dialogue_loss(context.tagger, recipe.target.loss, *arguments)[0]

    wanted = stage.layout.jit(jax.grad(loss))(state.params)
    actual, _ = stage.gradients(state, constants, grid)
    assert abs(actual.encoder["block_0"]["feed_forward"]["up"]["kernel"]).max() > 1e-3
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), actual, wanted)


def lowered(program, *arguments, platform):
    shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), arguments)
    traced = jax.jit(program.__wrapped__).trace(*shapes)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "custom_call" not in text.replace("custom_call @Sharding", "")  # no platform's library
    return text


def products(text):
    """How many there are, and how many of them keep float32's precision."""
    lines = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    return len(lines), sum("HIGHEST" in line for line in lines)


@pytest.mark.parametrize("model", MODELS)
def test_the_context_step_lowers_for_cuda_and_tpu_in_true_float32(model, tiny_bert):
    stage = prepared(tiny_bert, model)[2]
    arguments = stage.program, *stage.start(0), stage.blank((2, 16))
    texts = {platform: lowered(*arguments, platform=platform) for platform in ("cuda", "tpu")}
    for text in texts.values():
        count, exact = products(text)
        assert exact == count > 0
    # A GPU's recurrences are unrolled, so this fails if the CPU's branches were traced.
    assert (texts["cuda"] != texts["tpu"]) == (model not in ("utterance", "carry-over"))


def test_by_default_accelerators_may_round_a_context_models_products(tiny_bert):
    stage = prepared(tiny_bert, "utterance", "auto")[2]
    with jax.default_matmul_precision(None):
        text = lowered(stage.program, *stage.start(0), stage.blank((2, 16)), platform="cuda")
    assert products(text)[1] == 0


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("textcnn", [False, True])
def test_the_encoder_step_lowers_in_true_float32(textcnn, platform, tiny_bert):
    encoder, recipe, context = prepared("textcnn" if textcnn else tiny_bert, "utterance")
    seov = initial_weights(SEOV(3), 0, np.zeros((1, encoder.network.width), "f"))["params"]
    stage = UtteranceStage(encoder, seov, context.task, recipe.utterances)
    tokens, utterances = stage.tokens.pack(*stage.batches(np.random.default_rng(0))[0])
    arguments = *stage.start(0), stage.usual_weight, tokens, stage.wanted[utterances]
    count, exact = products(lowered(stage.program, *arguments, platform=platform))
    assert exact == count > 0


def test_a_users_subclass_gets_a_row_for_each_dialogue():
    class Own(TwoPass):
        """Whatever it overrides may not keep the dialogues of a row apart."""

    assert Tagger(TwoPass(3)).packing_gap == 1
    assert Tagger(Own(3)).packing_gap is None
