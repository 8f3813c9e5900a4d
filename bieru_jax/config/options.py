"""What a user can ask for, declared once for the command line and for Python."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bieru_jax.errors import BieruError

ClassWeights = Literal["equal", "tempered", "inverse"]
Finetune = Literal["none", "separate", "passages", "joint"]
Precision = Literal["auto", "float32", "bfloat16"]
Preset = Literal["fast", "balanced", "accurate"]
Task = Literal["auto", "classes", "multi-label", "regression"]

_BOUNDS = {
    "epochs": (1, 10**6),
    "batch_size": (1, 10**6),
    "encoder_epochs": (1, 10**6),
    "joint_epochs": (1, 10**6),
    "seed": (0, 2**31),
    "encoder_seed": (0, 2**31),
    "seeds": (1, 1000),
    "folds": (2, 100),
    "l2": (0, math.inf),
    "checkpoint_every": (0, math.inf),
    "learning_rate": (1e-12, math.inf),
    "encoder_learning_rate": (1e-12, math.inf),
    "dropout": (0, 0.99),
    "input_dropout": (0, 0.99),
    "rank": (0, 200),
    "width": (1, 4096),
}


def flag(name: str) -> str:
    """An option as the command spells it."""
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    dialogue_column: tuple[str, ...] = ()
    """The column that tells a table's dialogues apart. Repeat it for a key of several."""
    text_column: str | None = None
    """The column with the utterances."""
    speaker_column: str | None = None
    """The column with the speakers."""
    order_column: str | None = None
    """A column of numbers or times that orders the turns. Without it, file order does."""
    encoding: str | None = None
    """A text file's encoding, such as mac_roman, where it is not UTF-8 or Windows-1252."""
    sheet: str | None = None
    """The sheet of an Excel file."""


@dataclass(frozen=True, kw_only=True)
class DataOptions(ColumnOptions):
    dataset: str = "sample"
    """sample, iemocap, meld, avec, dailydialog, or the path of a table."""
    attr: str | None = None
    """The target: a benchmark's attribute, or a table's column."""
    split_column: str | None = None
    """The column that says train, validation or test."""
    data_dir: Path | None = None
    """Where benchmark files are kept. The default is $BIERU_DATA_DIR, or the user's cache."""
    include_seen: bool = False
    """Also score the dialogues that the model learns from, which are otherwise left out."""


@dataclass(frozen=True, kw_only=True)
class TrainOptions(DataOptions):
    """Train a model, choose its epoch on validation data, and score it once on the test split."""

    validation: Path | None = None
    """A table of validation dialogues. Without one, a tenth of the training ones is held out."""
    test: Path | None = None
    """A table of test dialogues, likewise."""
    task: Task = "auto"
    """How to take a table's labels where they are numbers or lists."""
    preset: Preset | None = None
    """The encoder: the bundled one, a small pretrained one, or a base-size one."""
    init: str | None = None
    """A run folder to go on from, or ready for the bundled model. It is left as it is."""
    folds: int | None = None
    """Also cross-validate over this many folds of the training and validation dialogues."""
    group_column: str | None = None
    """A column, such as a customer's id, whose dialogues stay in one fold."""
    keep_text: bool = False
    """Keep the test conversations in the run folder, so that its report needs no data."""
    model: str | None = None
    """bieru-lc, bieru-gc, two-pass, utterance, carry-over, bc-lstm, bc-lstm-att, dialogue-rnn,
    dialogue-gcn, seover-bieru, seover-lstm, seover-rnn, seover-gcn, or your own as
    package.module:Class."""
    encoder: str | None = None
    """ready, textcnn, published (the data's own features), a Hugging Face id, or a folder."""
    finetune: Finetune | None = None
    """Leave the encoder frozen, train it on single utterances or on passages of neighbouring
    turns, or go on from single utterances to train all together."""
    causal: bool = False
    """Train a forward-only model, which can label live."""
    out: Path | None = None
    """The run folder. The default is a new one under runs/."""
    resume: bool = False
    """Continue an interrupted run; give the same options again."""
    seed: int = 0
    """The context model's seed."""
    seeds: int | None = None
    """Train this many context models, from --seed upward. They predict as an ensemble.
    The default is 5 for two-pass on a frozen encoder, and otherwise 1."""
    epochs: int | None = None
    """Run exactly this many epochs of the context model, in place of stopping early."""
    batch_size: int | None = None
    """Dialogues in a step. Above 1, this is a mean: steps hold equal numbers of turns."""
    learning_rate: float | None = None
    """The context model's learning rate."""
    dropout: float | None = None
    """The context model's dropout rate. The default --input-dropout is no higher than this."""
    input_dropout: float | None = None
    """The dropout rate on the vectors that the context model reads."""
    width: int | None = None
    """The context model's hidden width."""
    l2: float | None = None
    """The context model's L2 weight."""
    class_weights: ClassWeights | None = None
    """Weigh classes equally, by inverse frequency, or by that within bounds (the default)."""
    rank: int | Literal["full"] | None = None
    """The rank of BiERU's tensor slices; 0 leaves the tensor out."""
    untied: bool = False
    """Give BiERU's two directions their own weights."""
    without: Literal["gntb", "tfe", "seov"] | None = None
    """Leave a part out, as the papers' ablations do."""
    encoder_epochs: int | None = None
    """Epochs of training the encoder before the context model."""
    encoder_learning_rate: float | None = None
    """The peak learning rate of those epochs."""
    encoder_seed: int = 0
    """The encoder's seed. It is apart from --seed so that seeds can share one encoder."""
    joint_epochs: int | None = None
    """Epochs of training encoder and context model together."""
    embeddings: Path | None = None
    """A GloVe-format text file to start the TextCNN's embeddings from."""
    precision: Precision = "auto"
    """Of the products. auto takes the fastest that the hardware has."""
    checkpoint_every: float = 30.0
    """Seconds between checkpoints, which are made at the end of an epoch."""

    def __post_init__(self) -> None:
        for name, (low, high) in _BOUNDS.items():
            value = getattr(self, name)
            if value not in (None, "full") and not low <= value <= high:
                span = f"from {low} to {high}" if high < math.inf else f"at least {low}"
                raise BieruError(f"{flag(name)} must be {span}, not {value}.")
