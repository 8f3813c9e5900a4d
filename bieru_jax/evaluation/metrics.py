"""Scores. Every labelled turn counts, and nothing else does.

Plain NumPy, as this runs after every epoch; the tests hold it to scikit-learn.
"""

from typing import Any

import numpy as np

from bieru_jax.data.conversations import spans
from bieru_jax.evaluation.calibration import calibration_error
from bieru_jax.evaluation.labelled import Labelled

BOOTSTRAP_SAMPLES = 1000


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, 1)


def confusion(predicted: np.ndarray, true: np.ndarray, classes: int) -> np.ndarray:
    """Counts with a row per true class and a column per predicted one."""
    cells = true.astype(np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def class_scores(
    predicted: np.ndarray, true: np.ndarray, names: tuple[str, ...], background: str | None = None
) -> dict[str, Any]:
    support = np.bincount(true, minlength=len(names))
    claimed = np.bincount(predicted, minlength=len(names))
    hits = np.bincount(true[predicted == true], minlength=len(names))
    f1 = _ratio(2 * hits, support + claimed)
    scores: dict[str, Any] = {
        "count": len(true),
        "accuracy": float(hits.sum() / len(true)),
        "weighted_f1": float(f1 @ support / len(true)),
        "macro_f1": float(f1[support + claimed > 0].mean()),
    }
    if background is not None:
        kept = np.array(names) != background
        scores["micro_f1"] = float(_ratio(2 * hits[kept].sum(), (support + claimed)[kept].sum()))
    columns = zip(names, _ratio(hits, claimed), _ratio(hits, support), f1, support, strict=True)
    scores["per_class"] = {
        name: {"precision": float(p), "recall": float(r), "f1": float(f), "count": int(n)}
        for name, p, r, f, n in columns
    }
    return scores


def rating_scores(predicted: np.ndarray, true: np.ndarray) -> dict[str, Any]:
    """Pearson r is None where either side is constant, as it is undefined there."""
    varies = np.ptp(predicted) > 0 and np.ptp(true) > 0
    return {
        "count": len(true),
        "pearson_r": float(np.corrcoef(predicted, true)[0, 1]) if varies else None,
        "mae": float(np.abs(predicted - true).mean()),
        "mse": float(np.square(predicted - true).mean()),
    }


def score(
    labelled: Labelled, background: str | None = None, turns: np.ndarray | None = None
) -> dict[str, Any]:
    """Score all labelled turns, or those among `turns`."""
    outputs, targets = labelled.outputs, labelled.conversations.targets
    assert targets is not None
    if turns is not None:
        outputs, targets = outputs[turns], targets[turns]
    known = ~np.isnan(targets)
    if labelled.labels is None:
        return rating_scores(outputs[known, 0], targets[known])
    names = labelled.labels + labelled.unseen_labels
    return class_scores(outputs[known].argmax(1), targets[known].astype(int), names, background)


def score_with_calibration(labelled: Labelled, background: str | None = None) -> dict[str, Any]:
    scores, targets = score(labelled, background), labelled.conversations.targets
    if labelled.labels is not None and targets is not None:
        known = ~np.isnan(targets)
        scores["calibration_error"] = calibration_error(labelled.outputs[known], targets[known])
    return scores


def bootstrap(labelled: Labelled, background: str | None = None) -> dict[str, list[float]]:
    """95% intervals from resampling whole dialogues, since a dialogue's turns are correlated."""
    data = labelled.conversations
    usable = data.labelled_dialogues
    if len(usable) < 2:
        return {}
    rng, draws = np.random.default_rng(0), dict[str, list[float]]()
    for _ in range(BOOTSTRAP_SAMPLES):
        chosen = rng.choice(usable, len(usable))
        scores = score(labelled, background, spans(data.starts[chosen], data.lengths[chosen]))
        for name, value in scores.items():
            if isinstance(value, float):
                draws.setdefault(name, []).append(value)
    return {name: np.quantile(values, [0.025, 0.975]).tolist() for name, values in draws.items()}
