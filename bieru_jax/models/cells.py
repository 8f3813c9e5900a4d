"""The LSTM and the GRU."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from bieru_jax.models.layers import SHUT, Linear, Mask, Turns, shut, uniform
from bieru_jax.models.recurrence import Arrays, Cell, recur

Hidden = Float[Array, "batch width"]
LSTMGates = Float[Array, "batch 4*width"]  # input, forget, candidate and output, side by side
GRUGates = Float[Array, "batch 3*width"]  # reset, update and candidate


class LSTMState(NamedTuple):
    hidden: Hidden  # h
    cell: Hidden  # c

    @classmethod
    def zeros(cls, x: Turns, width: int) -> "LSTMState":
        """The state before the first turn of `x`."""
        zero = jnp.zeros_like(x, shape=(x.shape[1], width))
        return cls(zero, zero)


class _Slopes(NamedTuple):
    """The derivatives that one LSTM turn's gradient is made of."""

    by_gate: Float[Array, "batch 4 width"]  # of c' by z_i, z_f and z_g, and of h' by z_o
    hidden_by_cell: Hidden  # of h' by c'
    cell_by_previous: Hidden  # of c' by c


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)) by way of tanh, which XLA computes with less work than an exponential."""
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def _lstm_with_slopes(previous: Hidden, z: LSTMGates) -> tuple[LSTMState, _Slopes]:
    """One LSTM turn, from the last c and z = W x + U h + b:

        i, f, g, o = sigmoid(z_i), sigmoid(z_f), tanh(z_g), sigmoid(z_o)
        c' = f * c + i * g
        h' = o * tanh(c')

    As 2 sigmoid(z) = 1 + tanh(z / 2), one vectorised tanh serves all four.
    """
    scale = np.repeat(np.array([[0.5, 0.5, 1, 0.5]], np.float32), previous.shape[-1], 1)
    tanhs = jnp.tanh(scale * z)
    tanh_input, tanh_forget, candidate, tanh_output = jnp.split(tanhs, 4, -1)
    twice_input, twice_forget, twice_output = 1 + tanh_input, 1 + tanh_forget, 1 + tanh_output
    cell = 0.5 * (twice_forget * previous + twice_input * candidate)
    tanh_cell = jnp.tanh(cell)
    hidden = 0.5 * twice_output * tanh_cell

    # Each gate's slope is its activation's, times what the gate multiplies.
    multiplied = jnp.concatenate([candidate, previous, twice_input, tanh_cell], -1)
    slopes = _Slopes(
        by_gate=(0.5 * scale * (1 - tanhs**2) * multiplied).reshape(len(z), 4, -1),
        hidden_by_cell=0.5 * twice_output * (1 - tanh_cell**2),
        cell_by_previous=0.5 * twice_forget,
    )
    return LSTMState(hidden, cell), slopes


def _lstm_gradients(slopes: _Slopes, d_state: LSTMState) -> tuple[Hidden, LSTMGates]:
    """Written out, since JAX's own takes three times as many kernels to compile and run."""
    d_cell = d_state.cell + d_state.hidden * slopes.hidden_by_cell
    is_output_gate = np.arange(4)[None, :, None] == 3
    d_gated = jnp.where(is_output_gate, d_state.hidden[:, None], d_cell[:, None])
    return d_cell * slopes.cell_by_previous, (slopes.by_gate * d_gated).reshape(len(d_cell), -1)


@jax.custom_vjp
def _lstm(previous: Hidden, z: LSTMGates) -> LSTMState:
    return _lstm_with_slopes(previous, z)[0]


_lstm.defvjp(_lstm_with_slopes, _lstm_gradients)

Restart = Bool[Array, "batch 1"] | None


def _unless_restarted(x: Hidden, restart: Restart) -> Hidden:
    return x if restart is None else jnp.where(restart, 0, x)


def _lstm_read(state: LSTMState, past: None, cue: None, restart: Restart) -> Arrays:
    return (_unless_restarted(state.hidden, restart),)


def _lstm_update(
    state: LSTMState, operands: Arrays, products: Arrays, x: LSTMGates, restart: Restart
) -> LSTMState:
    return _lstm(_unless_restarted(state.cell, restart), products[0] + x)


def gru(hidden: Hidden, from_hidden: GRUGates, from_input: GRUGates) -> Hidden:
    """One GRU turn, from h, U h and W x + b:

    r, z = sigmoid(W_r x + U_r h), sigmoid(W_z x + U_z h)
    n = tanh(W_n x + r * U_n h)
    h' = (1 - z) * n + z * h
    """
    input_gates, input_candidate = jnp.split(from_input, [2 * hidden.shape[-1]], -1)
    hidden_gates, hidden_candidate = jnp.split(from_hidden, [2 * hidden.shape[-1]], -1)
    reset_gate, update_gate = jnp.split(sigmoid(input_gates + hidden_gates), 2, -1)
    candidate = jnp.tanh(input_candidate + reset_gate * hidden_candidate)
    return candidate + update_gate * (hidden - candidate)


def shut_gru(from_input: Turns, mask: Mask) -> Turns:
    """On masked turns, close both gates and zero the candidate, which leaves a state of zeros."""
    closed = np.repeat(np.array([[[SHUT, SHUT, 0]]], np.float32), from_input.shape[-1] // 3, -1)
    return jnp.where(mask[..., None], from_input, closed)


def _gru_read(hidden: Hidden, past: None, cue: None, place: None) -> Arrays:
    return (hidden,)


def _gru_update(
    hidden: Hidden, operands: Arrays, products: Arrays, x: GRUGates, place: None
) -> Hidden:
    return gru(hidden, products[0], x)


_LSTM = Cell(_lstm_read, _lstm_update, splits_input=False)
_GRU = Cell(_gru_read, _gru_update)


def recurrent_weight(
    module: nn.Module, name: str, width: int, gates: int
) -> Float[Array, "width gates*width"]:
    return module.param(name, uniform(width**-0.5), (width, gates * width))


class LSTM(nn.Module):
    width: int

    @nn.compact
    def __call__(
        self,
        x: Turns,
        mask: Mask | None = None,
        state: LSTMState | None = None,
        restarts: Mask | None = None,
    ) -> tuple[LSTMState, Turns]:
        """The last state, and every turn's h.

        Args:
            x: the inputs.
            mask: false on the turns that leave a state of zeros.
            state: what to go on from; zeros by default.
            restarts: the turns that begin from a state of zeros again.
        """
        gates = shut(Linear(4 * self.width, name="input")(x), mask)
        weight = recurrent_weight(self, "recurrent", self.width, 4)
        if state is None:
            state = LSTMState.zeros(gates, self.width)
        places = None if restarts is None else restarts[..., None]
        hidden, cell = recur(_LSTM, (weight,), state, gates, None, places)
        return LSTMState(hidden[-1], cell[-1]), hidden


class GRU(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Turns, mask: Mask) -> Turns:
        gates = shut_gru(Linear(3 * self.width, name="input")(x), mask)
        weight = recurrent_weight(self, "recurrent", self.width, 3)
        return recur(_GRU, (weight,), jnp.zeros_like(gates[0, :, : self.width]), gates)


def both_ways(forward: Callable[..., Turns], backward: Callable[..., Turns], *xs: Array) -> Turns:
    """Join one pass over the rows with another over their reversals."""
    backwards = backward(*(x[::-1] for x in xs))[::-1]
    return jnp.concatenate([forward(*xs), backwards], -1)


class BiLSTM(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Turns, mask: Mask) -> Turns:
        forward = LSTM(self.width, name="forward")
        backward = LSTM(self.width, name="backward")
        return both_ways(lambda *xs: forward(*xs)[1], lambda *xs: backward(*xs)[1], x, mask)
