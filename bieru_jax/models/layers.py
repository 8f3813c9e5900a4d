"""Small parts that the models share. Sequences are [turns, batch, width] unless stated.

A row may hold several dialogues, with masked turns between them. A recurrence's state is zero
after a masked turn, so a row also reads correctly backward, padding first.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped, UInt32

Turns = Float[Array, "turns batch width"]
Mask = Bool[Array, "turns batch"]
Speakers = Int[Array, "turns batch"]
Order = Int[Array, "turns batch"]
ByTurn = Shaped[Array, "turns batch *rest"]

SHUT = -1e30  # of which a sigmoid or a ReLU is exactly zero


def identity(x: Turns) -> Turns:
    return x


def uniform(bound: float) -> jax.nn.initializers.Initializer:
    """Uniform draws compile several times faster than truncated normal ones."""

    def init(
        key: PRNGKeyArray,
        shape: Sequence[int],
        dtype: DTypeLike | None = jnp.float32,
        out_sharding: object = None,
    ) -> Array:
        return jax.random.uniform(key, (math.prod(shape),), dtype, -bound, bound).reshape(shape)

    return init


class Linear(nn.Module):
    """x W + b."""

    width: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, *parts: Float[Array, "*rows _"]) -> Float[Array, "*rows width"]:
        """x is the parts side by side. They are never joined, so each can be freed once read."""
        *starts, inputs = accumulate(part.shape[-1] for part in parts)
        kernel = self.param("kernel", uniform(inputs**-0.5), (inputs, self.width))
        y = reduce(jnp.add, map(product, parts, jnp.split(kernel, starts)))
        if not self.use_bias:
            return y
        bias = self.param("bias", nn.initializers.zeros, self.width)
        return y + jnp.broadcast_to(bias, y.shape)


def product(
    x: Float[Array, "*rows inputs"], weight: Float[Array, "inputs outputs"]
) -> Float[Array, "*rows outputs"]:
    """`x @ weight` as one plain matrix product, whatever the leading axes."""
    return (x.reshape(-1, x.shape[-1]) @ weight).reshape(*x.shape[:-1], -1)


def _scramble(x: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """The 32-bit finaliser of MurmurHash3."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


class Dropout:
    """Dropout whose mask is a hash of each value's coordinates.

    A row's mask therefore does not depend on the device that holds it, and the hash fuses into
    the surrounding arithmetic. Each call draws a new mask.
    """

    def __init__(self, rate: float, key: Callable[[str], PRNGKeyArray]) -> None:
        """`key` is a module's `make_rng`, which a rate of zero leaves uncalled."""
        self.rate = rate
        self.calls = 0
        self.seed = jax.random.key_data(key("dropout")) if rate else None

    def __call__(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        if self.seed is None:
            return x
        self.calls += 1
        bits = self.seed[0] ^ _scramble(self.seed[-1] + jnp.uint32(self.calls))
        for size in x.shape:  # each axis in turn mixes its coordinate into the hash
            steps = jnp.arange(size, dtype=jnp.uint32) * jnp.uint32(0x9E3779B9)
            bits = _scramble(bits[..., None] + steps.reshape((1,) * bits.ndim + (size,)))
        keep = bits >= jnp.uint32(self.rate * 2**32)
        return x * jnp.where(keep, 1 / (1 - self.rate), 0)


@jax.custom_vjp
def permute(x: ByTurn, order: Order, inverse: Order) -> ByTurn:
    """Reorder each dialogue's turns. Knowing the inverse spares the backward pass a scatter."""
    rows = jnp.arange(x.shape[1])[None]
    return jnp.asarray(x).at[order, rows].get(mode="promise_in_bounds")


def _permute_forward(x: ByTurn, order: Order, inverse: Order) -> tuple[ByTurn, tuple[Order, Order]]:
    return permute(x, order, inverse), (order, inverse)


def _permute_backward(orders: tuple[Order, Order], d: ByTurn) -> tuple[ByTurn, None, None]:
    order, inverse = orders
    return permute(d, inverse, order), None, None


permute.defvjp(_permute_forward, _permute_backward)


def dialogue_starts(mask: Mask) -> Order:
    """Where each turn's dialogue begins in its row. A masked turn counts as one of its own."""
    continues = jnp.pad(mask[1:] & mask[:-1], ((1, 0), (0, 0)))
    return lax.cummax(jnp.where(continues, 0, jnp.arange(len(mask))[:, None]))


def shut(x: Turns, mask: Mask | None) -> Turns:
    """Close the gates that `x` feeds on masked turns. It clears a state at no cost to a loop."""
    # Added, not selected: a closed gate's gradient is zero already, and so needs no masking.
    return x if mask is None else x + jnp.where(mask, 0, SHUT)[..., None]


def masked_softmax(
    scores: Float[Array, "*rows n"], allowed: Bool[Array, "*#rows n"]
) -> Float[Array, "*rows n"]:
    """Softmax over the allowed entries of the last axis; zero where none is allowed."""
    return jax.nn.softmax(jnp.where(allowed, scores, -1e30)) * allowed


class DialogueAttention(nn.Module):
    """Each turn becomes a mixture of all its dialogue's turns, weighted by softmax(W x_t · x_j)."""

    @nn.compact
    def __call__(self, x: Turns, mask: Mask) -> Turns:
        x, starts = x.swapaxes(0, 1), dialogue_starts(mask).T
        same_dialogue = starts[:, :, None] == starts[:, None]
        queries = Linear(x.shape[-1], name="query")(x)
        weights = masked_softmax(jnp.einsum("btw,bjw->btj", queries, x), same_dialogue)
        return (weights @ x).swapaxes(0, 1)
