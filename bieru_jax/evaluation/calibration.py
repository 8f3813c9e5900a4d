"""Temperature scaling, so that a confidence of 80% is right about four times in five."""

import numpy as np

TEMPERATURES = (0.25, 20.0)
BINS = 15


def probabilities(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    weights = np.exp((logits - logits.max(-1, keepdims=True)) / float(temperature))
    return weights / weights.sum(-1, keepdims=True)


def fit_temperature(logits: np.ndarray, true: np.ndarray) -> float:
    """The temperature with the least log loss, on the turns whose class the model has."""
    known = true < logits.shape[1]
    if not known.any() or logits.shape[1] < 2:
        return 1.0
    logits = logits[known].astype(np.float64)
    logits = np.maximum(logits - logits.max(1, keepdims=True), -1e4)  # log(0) may be among them
    right = true[known, None] == np.arange(logits.shape[1])
    # Platt's prior: n right answers out of n justify a confidence of (n + 1) / (n + 2), not of 1.
    doubt = 1 / (len(logits) + 2)
    wanted = np.mean((1 - doubt) * logits[right] + doubt * np.where(right, -np.inf, logits).max(1))
    # The loss is convex in 1 / temperature: Newton's method, inside a shrinking bracket.
    low, high, sharpness = 1 / TEMPERATURES[1], 1 / TEMPERATURES[0], 1.0
    for _ in range(40):
        weighted = probabilities(logits, 1 / sharpness) * logits
        expected = weighted.sum(1)
        slope = expected.mean() - wanted
        curvature = np.mean((weighted * logits).sum(1) - expected**2)
        if abs(slope) < 1e-7 or high - low < 1e-6:
            break
        low, high = (low, sharpness) if slope > 0 else (sharpness, high)
        step = sharpness - slope / max(curvature, 1e-12)
        sharpness = step if low < step < high else (low + high) / 2
    return float(1 / sharpness)


def calibration_error(probabilities: np.ndarray, true: np.ndarray) -> float:
    """Expected calibration error: the mean gap of confidence to accuracy, over equal-width bins."""
    confidence = probabilities.max(1)
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    gaps = np.bincount(bins, confidence - (probabilities.argmax(1) == true))
    return float(np.abs(gaps).sum() / max(len(true), 1))
