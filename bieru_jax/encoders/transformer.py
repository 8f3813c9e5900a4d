"""One post-norm transformer encoder for the BERT, RoBERTa, XLM-R and DistilBERT families."""

from functools import partial
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from bieru_jax.encoders.packing import SLOT, Packed
from bieru_jax.models.layers import Dropout, uniform

_INIT = uniform(0.035)  # BERT's standard deviation of 0.02
FEW_TOKENS = 64


def _multiply(a: Array, b: Array, bfloat16: bool) -> Array:
    if bfloat16:
        return jnp.matmul(
            a.astype("bfloat16"), b.astype("bfloat16"), preferred_element_type="float32"
        )
    return jnp.matmul(a, b, precision="highest")


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _product(x: Array, weight: Array, bfloat16: bool) -> Array:
    """A product whose gradients use the same precision, with float32 sums throughout."""
    return _multiply(x, weight, bfloat16)


def _product_gradients(bfloat16: bool, saved: tuple[Array, Array], d: Array) -> tuple[Array, Array]:
    return _multiply(d, saved[1].T, bfloat16), _multiply(saved[0].T, d, bfloat16)


_product.defvjp(lambda x, w, bfloat16: (_multiply(x, w, bfloat16), (x, w)), _product_gradients)


class _Dense(nn.Module):
    width: int
    bfloat16: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        if not self.has_variable("params", "transposed"):
            kernel = self.param("kernel", _INIT, (x.shape[-1], self.width))
            return _product(x, kernel, self.bfloat16) + bias[None]
        transposed: Array = self.get_variable("params", "transposed")
        if len(x) > FEW_TOKENS:
            return _multiply(x, transposed.T, self.bfloat16) + bias[None]
        # A CPU repacks a product's right side in every call, so the smaller matrix goes there.
        return (_multiply(transposed, x.T, self.bfloat16) + bias[:, None]).T


def _gelu(x: Array) -> Array:
    """The exact GELU; jax.nn's goes by erfc, which is several times slower."""
    return 0.5 * x * (1 + lax.erf(x * 2**-0.5))


def _attend(qkv: Array, groups: Array, heads: int, drop: Dropout, bfloat16: bool) -> Array:
    """Self-attention within each group of each row; [tokens, 3 × width] to [tokens, width]."""
    precision = "default" if bfloat16 else "highest"  # only accelerators tell them apart
    q, k, v = qkv.reshape(*groups.shape, 3, heads, -1).transpose(2, 0, 3, 1, 4)
    scores = jnp.einsum("rhid,rhjd->rhij", q * q.shape[-1] ** -0.5, k, precision=precision)
    scores += jnp.where(groups[:, None, :, None] == groups[:, None, None, :], 0, -1e30)
    # The softmax's division comes after the product, where there is far less to divide.
    weights = jnp.exp(scores - lax.stop_gradient(scores.max(-1, keepdims=True)))
    mixed = jnp.matmul(drop(weights), v, precision=precision) / weights.sum(-1, keepdims=True)
    return mixed.swapaxes(1, 2).reshape(groups.size, -1)


class Transformer(nn.Module):
    """The word embeddings are in the collection "frozen": fine-tuning leaves them as they are,
    so words that the training text lacks stay comparable with those it has."""

    vocabulary: int
    width: int
    layers: int
    heads: int
    inner: int
    positions: int
    epsilon: float = 1e-12
    pooling: Literal["first", "mean"] = "first"
    bfloat16: bool = False

    def for_encoding(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Host weights in the type and order that the products read fastest; not for training."""

        def arranged(part: Any) -> Any:
            if not isinstance(part, dict) or "kernel" not in part:
                return part
            kind = jnp.bfloat16 if self.bfloat16 else jnp.float32
            return {"transposed": part["kernel"].T.astype(kind, order="C"), "bias": part["bias"]}

        return variables | {"params": {k: arranged(v) for k, v in variables["params"].items()}}

    @nn.compact
    def __call__(self, tokens: Packed, dropout: float = 0.0, *, pool: bool = True) -> Array:
        """Packed tokens to [rows, slots, width], or without `pool` to each token's last state."""
        drop, (rows, length) = Dropout(dropout, self.make_rng), tokens.ids.shape
        dense = partial(_Dense, bfloat16=self.bfloat16)
        norm = partial(nn.LayerNorm, self.epsilon, use_fast_variance=False)
        member = tokens.slots[:, None] == jnp.arange(length // SLOT)[None, :, None]
        groups = tokens.slots if tokens.passages is None else tokens.passages

        shape = (self.vocabulary, self.width)
        words = self.variable(
            "frozen", "words", lambda: _INIT(self.make_rng("params"), shape)
        ).value
        positions = self.param("positions", _INIT, (self.positions, self.width))
        x = jnp.asarray(words)[tokens.ids] + jnp.asarray(positions)[tokens.positions]
        x = drop(norm(name="embedding_norm")(x.reshape(-1, self.width)))

        for i in range(self.layers):
            qkv = dense(3 * self.width, name=f"qkv_{i}")(x)
            mixed = _attend(qkv, groups, self.heads, drop, self.bfloat16)
            if pool and self.pooling == "first" and i == self.layers - 1:
                # Nothing reads the other tokens from here on.
                first = (member.argmax(-1) + length * jnp.arange(rows)[:, None]).ravel()
                x, mixed = x[first], mixed[first]
            x = norm(name=f"attention_norm_{i}")(
                x + drop(dense(self.width, name=f"mix_{i}")(mixed))
            )
            inner = _gelu(dense(self.inner, name=f"up_{i}")(x))
            x = norm(name=f"output_norm_{i}")(x + drop(dense(self.width, name=f"down_{i}")(inner)))

        x = x.reshape(rows, -1, self.width)
        if pool and self.pooling == "mean":
            shares = member / jnp.maximum(member.sum(-1, keepdims=True), 1)
            return jnp.matmul(shares, x, precision="highest")
        return x
