"""A transformer encoder on packed rows. Its defaults are BERT's; see families/ for the others."""

from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jaxtyping import Float

from bieru_jax.encoders.blocks import INIT, Block, Dense, Pattern, States, layer_norm
from bieru_jax.encoders.packing import SLOT, Packed
from bieru_jax.encoders.positions import relative_bias, rotation, within
from bieru_jax.models.layers import Dropout

Variables = dict[str, Any]


class Transformer(nn.Module):
    """The word embeddings are in the collection "frozen": fine-tuning leaves them as they are,
    so words that the training text lacks stay comparable with those it has."""

    vocabulary: int
    width: int  # of the vectors that it gives
    layers: int
    heads: int
    inner: int
    positions: int  # the most tokens that it can read together
    epsilon: float = 1e-12
    pooling: Literal["first", "mean"] = "first"
    bfloat16: bool = False

    pre_norm: bool = False
    gated: bool = False
    use_bias: bool = True
    relative_buckets: int = 0  # of a learnt bias on attention, by distance
    rope_theta: float = 0.0  # rotary embeddings replace the learnt positions
    local_rope_theta: float = 0.0
    global_every: int = 1  # the blocks between these attend only to tokens within `reach`
    reach: int = 0

    projection: Literal["none", "linear", "tanh"] = "none"  # a dense layer after pooling
    projected_from: int = 0

    @property
    def hidden(self) -> int:
        """The width of the tokens' states."""
        return self.projected_from or self.width

    def for_encoding(self, variables: Variables) -> Variables:
        """Host weights in the type and order that the products read fastest; not for training."""
        params = flatten_dict(variables["params"])
        for path in [path for path in params if path[-1] == "kernel"]:
            if self.bfloat16:
                params[path] = params[path].astype(jnp.bfloat16)
            else:
                params[*path[:-1], "transposed"] = params.pop(path).T.copy()
        return variables | {"params": unflatten_dict(params)}

    @nn.compact
    def __call__(
        self, tokens: Packed, dropout: float = 0.0, *, pool: bool = True
    ) -> Float[Array, "rows slots width"]:
        """A vector for each slot, or without `pool` each token's last state."""
        # ModernBERT, the pre-norm family, was pretrained with no dropout. A rate of 0.1 moves its
        # vectors further than they lie from each other, and fine-tuning then learns little.
        drop = Dropout(0 if self.pre_norm else dropout, self.make_rng)
        rows, length = tokens.ids.shape
        member = tokens.slots[:, None] == jnp.arange(length // SLOT)[None, :, None]
        first_tokens = None
        if pool and self.pooling == "first":
            first_tokens = (member.argmax(-1) + length * jnp.arange(rows)[:, None]).ravel()

        x = drop(self._embed(tokens))
        everywhere, nearby = self._patterns(tokens)
        for i in range(self.layers):
            pattern = nearby if i % self.global_every else everywhere
            # Nothing reads the other tokens after the last block.
            x = self._block(i)(x, pattern, drop, first_tokens if i == self.layers - 1 else None)
        if self.pre_norm:
            x = layer_norm(self.epsilon, self.use_bias, "final_norm")(x)

        x = x.reshape(rows, -1, self.hidden)
        if not pool:
            return x
        if self.pooling == "mean":
            shares = member / jnp.maximum(member.sum(-1, keepdims=True), 1)
            x = jnp.matmul(shares, x, precision="highest")
        if self.projection == "none":
            return x
        x = Dense(self.width, self.bfloat16, name="projection")(x.reshape(-1, self.hidden))
        return (jnp.tanh(x) if self.projection == "tanh" else x).reshape(rows, -1, self.width)

    @nn.nowrap
    def _embed(self, tokens: Packed) -> States:
        shape = (self.vocabulary, self.hidden)
        words = self.variable("frozen", "words", lambda: INIT(self.make_rng("params"), shape))
        x = jnp.asarray(words.value)[tokens.ids]
        if not self.rope_theta:
            positions = self.param("positions", INIT, (self.positions, self.hidden))
            x += jnp.asarray(positions)[tokens.positions]
        return layer_norm(self.epsilon, self.use_bias, "embedding_norm")(x.reshape(-1, self.hidden))

    @nn.nowrap
    def _patterns(self, tokens: Packed) -> tuple[Pattern, Pattern]:
        """For the global blocks and for the local ones."""
        length, head_width = tokens.ids.shape[1], self.hidden // self.heads
        groups = tokens.slots if tokens.passages is None else tokens.passages
        mask, bias = groups[:, None, :, None] == groups[:, None, None, :], None
        if self.relative_buckets:
            table = self.param("relative_bias", INIT, (self.relative_buckets, self.heads))
            bias = relative_bias(table, length)

        def pattern(mask: Array, theta: float) -> Pattern:
            angles = rotation(tokens.positions, head_width, theta) if theta else None
            return Pattern(mask, bias, angles)

        local_mask = mask & within(self.reach, length) if self.global_every > 1 else mask
        return pattern(mask, self.rope_theta), pattern(local_mask, self.local_rope_theta)

    @nn.nowrap
    def _block(self, index: int) -> Block:
        return Block(
            heads=self.heads,
            inner=self.inner,
            epsilon=self.epsilon,
            pre_norm=self.pre_norm,
            gated=self.gated,
            use_bias=self.use_bias,
            bfloat16=self.bfloat16,
            first=index == 0,
            name=f"block_{index}",
        )
