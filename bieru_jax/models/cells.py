"""The LSTM and the GRU."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from bieru_jax.models.layers import Linear, reverse, uniform
from bieru_jax.models.recurrence import Arrays, Cell, recur


def sigmoid(x: Array) -> Array:
    """By way of tanh, which XLA computes with less work than an exponential."""
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def _lstm(state: Arrays, _: Arrays, products: Arrays, x: Array) -> Arrays:
    # sigmoid(z) = (1 + tanh(z / 2)) / 2, so one vectorised tanh serves all four gates.
    halve = np.repeat(np.array([[0.5, 0.5, 1, 0.5]], np.float32), state[0].shape[-1], 1)
    enter, forget, candidate, leave = jnp.split(jnp.tanh(halve * (products[0] + x)), 4, -1)
    memory = 0.5 * ((1 + forget) * state[1] + (1 + enter) * candidate)
    return 0.5 * (1 + leave) * jnp.tanh(memory), memory


def gru(state: Array, from_state: Array, from_input: Array) -> Array:
    """One GRU update, given the two products of width 3 × hidden."""
    gates, candidate = jnp.split(from_input, [2 * state.shape[-1]], -1)
    own_gates, own_candidate = jnp.split(from_state, [2 * state.shape[-1]], -1)
    reset, keep = jnp.split(sigmoid(gates + own_gates), 2, -1)
    candidate = jnp.tanh(candidate + reset * own_candidate)
    return candidate + keep * (state - candidate)


_LSTM = Cell(lambda state, *_: state[:1], _lstm)
_GRU = Cell(lambda state, *_: (state,), lambda state, _, z, x: gru(state, z[0], x))


def recurrent_weight(module: nn.Module, name: str, width: int, gates: int) -> Array:
    return module.param(name, uniform(width**-0.5), (width, gates * width))


class LSTM(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Array, state: Arrays | None = None) -> tuple[Arrays, Array]:
        """[turns, batch, inputs] to the last (h, c) and every turn's h."""
        gates = Linear(4 * self.width, name="input")(x)
        weight = recurrent_weight(self, "recurrent", self.width, 4)
        zero = jnp.zeros_like(gates[0, :, : self.width])
        hidden, memory = recur(_LSTM, (weight,), state or (zero, zero), gates)
        return (hidden[-1], memory[-1]), hidden


class GRU(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        gates = Linear(3 * self.width, name="input")(x)
        weight = recurrent_weight(self, "recurrent", self.width, 3)
        return recur(_GRU, (weight,), jnp.zeros_like(gates[0, :, : self.width]), gates)


def both_ways(
    forward: Callable[..., Array], backward: Callable[..., Array], mask: Array, *xs: Array
) -> Array:
    """Join one pass over the dialogues with another over their reversals."""
    backwards = reverse(backward(*(reverse(x, mask) for x in xs)), mask)
    return jnp.concatenate([forward(*xs), backwards], -1)


class BiLSTM(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Array, mask: Array) -> Array:
        forward, backward = LSTM(self.width, name="forward"), LSTM(self.width, name="backward")
        return both_ways(lambda x: forward(x)[1], lambda x: backward(x)[1], mask, x)
