"""The generalized neural tensor block, which composes an utterance u with its context:

    p = f(mᵀ T m + W m),  with m = context ⊕ u     (eqs. 1 and 2)

At low rank each slice of T is U V + diag(e) (eq. 3), and T is never built. Every product with m
is a sum of one with the context and one with the utterance, so the halves are kept apart: each is
computed outside the scan wherever it can be.
"""

from collections.abc import Callable
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from bieru_jax.models.blocks import in_blocks, is_long
from bieru_jax.models.cells import sigmoid
from bieru_jax.models.layers import Mask, Turns, identity, product, shut, uniform
from bieru_jax.models.recurrence import Arrays, Cell, recur

Activation = Literal["sigmoid", "relu"]
Arrange = Callable[[Turns], Turns]
P = Float[Array, "*rows slices"]


def _compose(context: Arrays, turn: Arrays, full_rank_term: P | None, f: Activation) -> P:
    """Eq. 1, from each half of m's products with W, and at low rank with e, U and V."""
    total, *low_rank = (a + b for a, b in zip(context, turn, strict=True))  # W m
    if low_rank:  # mᵀ T m = m² · e + Σ_rank (m U) (V m)
        diagonal, m_u, v_m = low_rank
        total += diagonal
        # Adding slices, unlike reducing a reshaped view, vectorises in both passes.
        for one_rank in jnp.split(m_u * v_m, m_u.shape[-1] // total.shape[-1], -1):
            total += one_rank
    if full_rank_term is not None:
        total += full_rank_term
    return sigmoid(total) if f == "sigmoid" else jax.nn.relu(total)


def _operands(half: Float[Array, "*rows width"], rank: int | None) -> Arrays:
    """What W, and at low rank e, U and V, each multiply."""
    return (half, half * half, half, half) if rank else (half,)


def _pairs(
    context: Float[Array, "*rows context"], turn: Float[Array, "*rows turn"]
) -> Float[Array, "*rows pairs"]:
    """Every product of two entries of m, which is what a full-rank slice weighs."""
    m = jnp.concatenate([context, turn], -1)
    return (m[..., :, None] * m[..., None, :]).reshape(*m.shape[:-1], -1)


class GNTB(nn.Module):
    """The block's weights, applied with either kind of context.

    Attributes:
        context_width, turn_width: of the two halves of m.
        slices: k, the width of p.
        rank: of each slice. None is the full tensor, and 0 leaves the tensor term out.
        activation: f.
    """

    context_width: int
    turn_width: int
    slices: int
    rank: int | None
    activation: Activation

    def setup(self) -> None:
        width = self.context_width + self.turn_width

        def half(name: str, rows: int) -> Arrays:
            w = self.param(f"{name}_w", uniform(width**-0.5), (rows, self.slices))
            if not self.rank:
                return (w,)
            factor = (rows, self.rank * self.slices)
            return (
                w,
                self.param(f"{name}_diagonal", nn.initializers.zeros, (rows, self.slices)),
                self.param(f"{name}_u", uniform(0.5 * width**-0.5), factor),
                self.param(f"{name}_v", uniform(0.5 * width**-0.5), factor),
            )

        self.context_weights = half("context", self.context_width)
        self.turn_weights = half("turn", self.turn_width)
        self.bias = self.param("bias", nn.initializers.zeros, self.slices)
        if self.rank is None:
            self.tensor = self.param("tensor", uniform(0.5 / width), (width**2, self.slices))

    def local(self, turns: Turns, contexts: Turns, offsets: tuple[int, ...] = (0,)) -> Arrays:
        """For each offset, every turn t's p with `contexts[t + offset]` as its context.

        The offsets share their products, so two directions cost the products of one.
        """

        def block(gntb: GNTB, _: None, turns: Turns, contexts: Turns) -> tuple[None, Arrays]:
            return None, gntb._local(turns, contexts, offsets)

        return in_blocks(self, block, None, turns, contexts)[1]

    def recurrent(
        self, turns: Turns, mask: Mask | None, start: P, arrange: Arrange = identity
    ) -> Turns:
        """Each p of `arrange(turns)`, with the p before it as its context. It is zero where
        `mask`, which is arranged already, is false."""
        if not is_long(len(turns)):
            # Arranged after the products, two directions cost the products of one.
            return self._recurrent(start, turns, mask, arrange)[1]
        return in_blocks(self, GNTB._recurrent, start, arrange(turns), mask)[1]

    def _products(self, half: Turns, weights: Arrays) -> Arrays:
        return tuple(map(product, _operands(half, self.rank), weights))

    def _turn_products(self, turns: Turns) -> Arrays:
        linear, *low_rank = self._products(turns, self.turn_weights)
        return (linear + self.bias[None, None], *low_rank)

    def _local(self, turns: Turns, contexts: Turns, offsets: tuple[int, ...]) -> Arrays:
        of_turns = self._turn_products(turns)
        of_contexts = self._products(contexts, self.context_weights)
        results = []
        for offset in offsets:
            rows = slice(offset, offset + len(turns))
            full_rank_term = None
            if self.rank is None:
                full_rank_term = product(_pairs(contexts[rows], turns), self.tensor)
            of_context = tuple(part[rows] for part in of_contexts)
            results.append(_compose(of_context, of_turns, full_rank_term, self.activation))
        return tuple(results)

    def _recurrent(
        self, start: P, turns: Turns, mask: Mask | None, arrange: Arrange = identity
    ) -> tuple[P, Turns]:
        rank, activation = self.rank, self.activation
        full_rank = rank is None

        def read(p: P, past: None, turn: Array, place: None) -> Arrays:
            # ReLU has no ceiling, and an unbounded quadratic recurrence overflows.
            context = jnp.tanh(p) if activation == "relu" else p
            return (context, _pairs(context, turn)) if full_rank else _operands(context, rank)

        def update(p: P, operands: Arrays, products: Arrays, of_turn: Arrays, place: None) -> P:
            if full_rank:
                return _compose(products[:-1], of_turn, products[-1], activation)
            return _compose(products, of_turn, None, activation)

        weights = (*self.context_weights, self.tensor) if full_rank else self.context_weights
        linear, *low_rank = map(arrange, self._turn_products(turns))
        of_turns = (shut(linear, mask), *low_rank)
        cues = arrange(turns) if full_rank else None
        p = recur(Cell(read, update), weights, start, of_turns, cues)
        return p[-1], p
