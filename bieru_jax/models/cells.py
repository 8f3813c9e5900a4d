"""The LSTM and the GRU."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bieru_jax.models.layers import Linear, reverse, uniform
from bieru_jax.models.recurrence import Arrays, Cell, recur


def sigmoid(x: Array) -> Array:
    """By way of tanh, which XLA computes with less work than an exponential."""
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def _lstm_with_slopes(memory: Array, z: Array) -> tuple[Arrays, Arrays]:
    """The next (h, c), and the three factors that its gradient is made of."""
    # sigmoid(z) = (1 + tanh(z / 2)) / 2, so one vectorised tanh serves all four gates.
    halve = np.repeat(np.array([[0.5, 0.5, 1, 0.5]], np.float32), memory.shape[-1], 1)
    gates = jnp.tanh(halve * z)
    enter, forget, candidate, leave = jnp.split(gates, 4, -1)
    cell = 0.5 * ((1 + forget) * memory + (1 + enter) * candidate)
    shown = jnp.tanh(cell)
    partners = jnp.concatenate([candidate, memory, 1 + enter, shown], -1)
    by_gate = (0.5 * halve * (1 - gates**2) * partners).reshape(len(z), 4, -1)
    slopes = by_gate, 0.5 * (1 + leave) * (1 - shown**2), 0.5 * (1 + forget)
    return (0.5 * (1 + leave) * shown, cell), slopes


def _lstm_gradients(slopes: Arrays, d_state: Arrays) -> Arrays:
    """Written out, since JAX's own takes three times as many kernels to compile and run."""
    (by_gate, hidden_by_cell, cell_by_memory), d_hidden = slopes, d_state[0]
    d_cell = d_state[1] + d_hidden * hidden_by_cell
    d_gated = jnp.where(np.arange(4)[None, :, None] == 3, d_hidden[:, None], d_cell[:, None])
    return d_cell * cell_by_memory, (by_gate * d_gated).reshape(len(d_cell), -1)


@jax.custom_vjp
def _lstm(memory: Array, z: Array) -> Arrays:
    return _lstm_with_slopes(memory, z)[0]


_lstm.defvjp(_lstm_with_slopes, _lstm_gradients)


def gru(state: Array, from_state: Array, from_input: Array) -> Array:
    """One GRU update, given the two products of width 3 × hidden."""
    gates, candidate = jnp.split(from_input, [2 * state.shape[-1]], -1)
    own_gates, own_candidate = jnp.split(from_state, [2 * state.shape[-1]], -1)
    reset, keep = jnp.split(sigmoid(gates + own_gates), 2, -1)
    candidate = jnp.tanh(candidate + reset * own_candidate)
    return candidate + keep * (state - candidate)


_LSTM = Cell(
    lambda state, *_: state[:1],
    lambda state, _, z, x: _lstm(state[1], z[0] + x),
    splits_input=False,
)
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
