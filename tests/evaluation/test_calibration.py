import numpy as np
import pytest

from bieru_jax.evaluation.calibration import calibration_error, fit_temperature, probabilities


def test_probabilities_are_a_softmax_that_cannot_overflow():
    logits = np.float32([[0, np.log(9)], [1e4, -1e4]])
    np.testing.assert_allclose(probabilities(logits, 2), [[0.25, 0.75], [1, 0]], rtol=1e-6)


@pytest.mark.parametrize("temperature", [0.4, 1, 7])
def test_a_known_temperature_is_recovered(temperature):
    rng = np.random.default_rng(0)
    honest = 2 * rng.normal(size=(10_000, 5))
    true = (honest + rng.gumbel(size=honest.shape)).argmax(1)  # a draw from their softmax
    fitted = fit_temperature(honest * temperature, true)
    assert fitted == pytest.approx(temperature, rel=0.03)
    assert calibration_error(probabilities(honest * temperature, fitted), true) < 0.02


def test_a_few_right_answers_do_not_give_certainty():
    logits = np.array([[3.0, 0]] * 8)
    fitted = fit_temperature(logits, np.zeros(8, int))
    assert probabilities(logits, fitted)[0, 0] == pytest.approx(9 / 10)


@pytest.mark.parametrize(
    ("logits", "true", "wanted"),
    [
        ([[3.0, 0]] * 8, [1] * 8, 20),
        ([[0.01, 0]] * 8, [0] * 8, 0.25),
        ([[0.0, 0]], [1], 1),
        ([[3.0, 0]], [2], 1),
        ([[3.0]], [0], 1),
        ([[np.log(4), 0, -np.inf]] * 2, [0, 3], 2),
    ],
)
def test_edge_cases(logits, true, wanted):
    assert fit_temperature(np.array(logits), np.array(true)) == pytest.approx(wanted, rel=1e-4)


def test_calibration_error_by_hand():
    answers = np.array([[0.9, 0.1], [0.1, 0.9], [0.55, 0.45], [1, 0]])
    wanted = (2 * abs(0.9 - 0.5) + abs(0.55 - 1) + abs(1 - 0)) / 4
    assert calibration_error(answers, np.array([0, 0, 0, 2])) == pytest.approx(wanted)
