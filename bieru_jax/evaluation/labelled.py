"""Conversations together with a model's answers."""

from dataclasses import dataclass

import numpy as np

from bieru_jax.data.conversations import Conversations


@dataclass(frozen=True)
class Labelled:
    conversations: Conversations
    outputs: np.ndarray  # [turns, classes] calibrated probabilities, or [turns, 1] ratings
    labels: tuple[str, ...] | None  # None for regression
    unseen_labels: tuple[str, ...] = ()  # true labels that the model lacks; indices follow `labels`
    emotion_features: np.ndarray | None = None  # [turns, width]: what the model's head reads
