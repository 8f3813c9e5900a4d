"""Read a Hugging Face checkpoint into our transformer."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from bieru_jax.encoders.text_encoder import TextEncoder
from bieru_jax.encoders.transformer import Transformer
from bieru_jax.errors import BieruError

FAMILIES = ("bert", "roberta", "xlm-roberta", "distilbert")
_SMALL_FILES = ["*.json", "vocab.txt", "merges.txt", "*.model"]
_PARTS = {  # ours: BERT's and DistilBERT's
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "mix": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "up": ("intermediate.dense", "ffn.lin1"),
    "down": ("output.dense", "ffn.lin2"),
    "output_norm": ("output.LayerNorm", "output_layer_norm"),
}


def _fetch(name: str, patterns: list[str]) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import errors, snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    except errors.LocalEntryNotFoundError as error:
        raise BieruError(
            f"Cannot reach huggingface.co for the encoder {name!r}, and it is not in the cache. "
            "Connect to the network, give --encoder a folder, or use --encoder textcnn."
        ) from error
    except (errors.HfHubHTTPError, errors.HFValidationError) as error:
        raise BieruError(
            f"The encoder {name!r} is neither a folder nor a model that huggingface.co will serve. "
            "Check its spelling; a private model needs HF_TOKEN."
        ) from error


def _config(name: str) -> Any:
    from transformers import AutoConfig

    folder = _fetch(name, _SMALL_FILES)
    family = json.loads((folder / "config.json").read_bytes()).get("model_type")
    if family not in FAMILIES:
        raise BieruError(
            f"The encoder {name!r} has the unsupported architecture {family!r}. "
            f"Choose one of these families: {', '.join(FAMILIES)}."
        )
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    needed = {"hidden_act": "gelu", "activation": "gelu", "position_embedding_type": "absolute"}
    for setting, value in (needed | {"is_decoder": False}).items():
        if getattr(config, setting, value) != value:
            raise BieruError(f"The encoder {name!r} is unsupported: its {setting} is not {value}.")
    return config


def _pooling(name: str, folder: Path) -> Literal["first", "mean"]:
    path = folder / "1_Pooling" / "config.json"
    if not path.exists():
        return "first"
    settings = json.loads(path.read_bytes())
    modes = [key.split("_")[2] for key, on in settings.items() if on and "pooling_mode_" in key]
    mode = settings.get("pooling_mode") or "+".join(modes)
    if mode not in ("cls", "mean"):
        raise BieruError(f"The encoder {name!r} pools by {mode!r}; cls and mean are supported.")
    return "first" if mode == "cls" else "mean"


def _variables(
    config: Any, stored: dict[str, np.ndarray], skipped_positions: int
) -> dict[str, Any]:
    def modern(key: str) -> str:
        key = re.sub(r"^(bert\.|roberta\.|distilbert\.)?((encoder|transformer)\.)?", "", key)
        return key.replace(".gamma", ".weight").replace(".beta", ".bias")

    keys = {modern(key): key for key in stored}

    def get(key: str) -> np.ndarray:
        return stored[keys[key]].astype(np.float32, copy=False)

    def layer(prefix: str) -> dict[str, np.ndarray]:
        weight = get(f"{prefix}.weight")
        return {
            "scale" if weight.ndim == 1 else "kernel": weight.T.copy(),
            "bias": get(f"{prefix}.bias"),
        }

    distilled = config.model_type == "distilbert"
    positions = get("embeddings.position_embeddings.weight")[skipped_positions:]
    if not distilled:  # every token is of the first type, so that vector joins the positions
        positions = positions + get("embeddings.token_type_embeddings.weight")[0]
    params: dict[str, Any] = {
        "positions": positions,
        "embedding_norm": layer("embeddings.LayerNorm"),
    }
    for i in range(config.num_hidden_layers):
        parts = {ours: layer(f"layer.{i}.{theirs[distilled]}") for ours, theirs in _PARTS.items()}
        fused = [parts.pop(part) for part in ("query", "key", "value")]
        parts["qkv"] = {key: np.concatenate([part[key] for part in fused], -1) for key in fused[0]}
        params |= {f"{part}_{i}": value for part, value in parts.items()}
    return {"params": params, "frozen": {"words": get("embeddings.word_embeddings.weight")}}


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        cause = f"its weights lack {error}" if isinstance(error, KeyError) else error
        raise BieruError(
            f"Cannot load the encoder {name!r}: {cause}. It needs config.json, model.safetensors "
            "and its tokenizer's files."
        ) from error


def _load(name: str) -> TextEncoder:
    from transformers import AutoTokenizer

    config = _config(name)  # refuse before the large download
    folder = _fetch(name, [*_SMALL_FILES, "model.safetensors"])
    # RoBERTa counts positions from just past its padding id.
    skipped = config.pad_token_id + 1 if "roberta" in config.model_type else 0
    variables = _variables(config, load_file(folder / "model.safetensors"), skipped)
    network = Transformer(
        vocabulary=len(variables["frozen"]["words"]),
        width=config.hidden_size,
        layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        inner=len(variables["params"]["up_0"]["bias"]),
        positions=len(variables["params"]["positions"]),
        epsilon=getattr(config, "layer_norm_eps", 1e-12),
        pooling=_pooling(name, folder),
    )
    loaded: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    tokenizer = Tokenizer.from_str(loaded.backend_tokenizer.to_str())
    if not network.vocabulary // 2 < tokenizer.get_vocab_size() <= network.vocabulary:
        raise ValueError("its tokenizer files are missing or belong to another model")
    tokenizer.no_padding()
    tokenizer.enable_truncation(min(network.positions, loaded.model_max_length))
    return TextEncoder(network, variables, tokenizer)


def load_pretrained(name: str) -> TextEncoder:
    """Load a Hugging Face id, or a folder with config.json, model.safetensors and a tokenizer."""
    with _explained(name):
        return _load(name)


def width_of(name: str) -> int:
    """Of its vectors, from its settings alone."""
    with _explained(name):
        return _config(name).hidden_size
