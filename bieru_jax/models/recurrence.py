"""The one loop behind every recurrent model.

Differentiating a plain scan adds an outer product to each weight's gradient at every turn, which
is most of a small model's time. Here the backward loop only carries the state's gradient, and each
weight's gradient is one product afterwards. The price is first-order reverse mode only.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

Arrays = tuple[Array, ...]


class Cell(NamedTuple):
    """One turn of a recurrence, cut in two at its products with the weights.

    `read(state, x)` gives an operand [batch, width] for each weight, and
    `update(state, operands, products, x)` gives the next state. With `recalls`, `read` gets the
    whole trajectory [turns + 1, ...] in place of the state, and must ignore later turns.
    Neither may close over a traced value: those go in `x`.
    """

    read: Callable[[Any, Any], Arrays]
    update: Callable[[Any, Arrays, Arrays, Any], Any]
    recalls: bool = False


def _add(*trees: Any) -> Any:
    return jax.tree.map(lambda first, *rest: sum(rest, first), *trees)


def _at(trajectory: Any, turn: Array) -> Any:
    return jax.tree.map(lambda a: lax.dynamic_index_in_dim(a, turn, keepdims=False), trajectory)


def _forward(cell: Cell, weights: Arrays, start: Any, inputs: Any, fixed: Any) -> tuple[Any, Any]:
    turns = len(jax.tree.leaves(inputs)[0])

    def step(carry: Any, item: Any) -> tuple[Any, Any]:
        (state, trajectory), (turn, x) = carry, item
        operands = cell.read(trajectory if cell.recalls else state, x)
        products = tuple(h @ w for h, w in zip(operands, weights, strict=True))
        state = cell.update(state, operands, products, x)
        trajectory = jax.tree.map(
            lambda a, s: lax.dynamic_update_index_in_dim(a, s, turn + 1, 0), trajectory, state
        )
        return (state, trajectory), (operands if cell.recalls else None, products)

    blank = jax.tree.map(lambda s: jnp.broadcast_to(s, (turns + 1, *s.shape)), start)
    items = (jnp.arange(turns, dtype=jnp.uint32), (inputs, fixed))
    (_, trajectory), saved = lax.scan(step, (start, blank), items)
    return jax.tree.map(lambda a: a[1:], trajectory), (weights, trajectory, inputs, fixed, *saved)


def _backward(cell: Cell, saved: Any, d_states: Any) -> tuple[Any, ...]:
    weights, trajectory, inputs, fixed, operands, products = saved
    before = jax.tree.map(lambda a: a[:-1], trajectory)
    if not cell.recalls:
        operands = jax.vmap(cell.read)(before, (inputs, fixed))
    transposed = tuple(w.T for w in weights)

    def step(carry: Any, item: Any) -> tuple[Any, Any]:
        (d_state, d_recalled), (turn, state, x, constant, hs, zs, d_out) = carry, item
        d_state = _add(d_state, d_out, *([_at(d_recalled, turn + 1)] if cell.recalls else []))
        _, pull = jax.vjp(lambda s, h, z, x: cell.update(s, h, z, (x, constant)), state, hs, zs, x)
        d_state, d_hs, d_zs, d_x = pull(d_state)
        d_hs = tuple(dh + dz @ w for dh, dz, w in zip(d_hs, d_zs, transposed, strict=True))
        source = trajectory if cell.recalls else state
        d_source, d_x_read = jax.vjp(lambda s, x: cell.read(s, (x, constant)), source, x)[1](d_hs)
        if cell.recalls:
            d_recalled = _add(d_recalled, d_source)
        else:
            d_state = _add(d_state, d_source)
        return (d_state, d_recalled), (d_zs, _add(d_x, d_x_read))

    zero = jax.tree.map(lambda a: jnp.zeros_like(a[0]), trajectory)
    recalled = jax.tree.map(jnp.zeros_like, trajectory) if cell.recalls else None
    turns = jnp.arange(len(products[0]), dtype=jnp.uint32)
    items = (turns, before, inputs, fixed, operands, products, d_states)
    (d_start, recalled), (d_products, d_inputs) = lax.scan(
        step, (zero, recalled), items, reverse=True
    )
    if cell.recalls:
        d_start = _add(d_start, jax.tree.map(lambda a: a[0], recalled))
    d_weights = tuple(
        jnp.einsum("tbi,tbo->io", h, dz) for h, dz in zip(operands, d_products, strict=True)
    )
    return d_weights, d_start, d_inputs, None


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(cell: Cell, weights: Arrays, start: Any, inputs: Any, fixed: Any) -> Any:
    return _forward(cell, weights, start, inputs, fixed)[0]


_recur.defvjp(_forward, _backward)


def recur(cell: Cell, weights: Arrays, start: Any, inputs: Any, fixed: Any = None) -> Any:
    """The state after each turn. A turn's `x` is its slice of `(inputs, fixed)`, both
    [turns, batch, ...]; `fixed` gets no gradient."""
    return _recur(cell, weights, start, inputs, fixed)
