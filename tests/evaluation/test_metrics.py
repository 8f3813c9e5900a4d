import numpy as np
import pytest
from sklearn import metrics as reference

from bieru_jax.data.conversations import Conversations
from bieru_jax.evaluation import metrics
from bieru_jax.evaluation.labelled import Labelled


def labelled(outputs, targets, labels, lengths=None, unseen=()):
    lengths = np.array(lengths or [len(targets)])
    data = Conversations(list(map(str, range(len(lengths)))), lengths, targets=np.array(targets))
    return Labelled(data, np.array(outputs), labels, unseen)


@pytest.mark.parametrize("turns", [3, 10, 500])
def test_class_scores_are_scikit_learns(turns):
    rng, names = np.random.default_rng(turns), tuple("abcdef")
    outputs = rng.random((turns + 1, 5)) * [1, 1, 1, 0, 0]  # "d" is never predicted
    true = rng.choice([0, 1, 3, 5], turns)  # "c" is never true, "e" neither, "f" is unseen
    scores = metrics.score(labelled(outputs, [*true, np.nan], names[:5], unseen=("f",)), "a")
    pair, every = (true, outputs[:-1].argmax(1)), {"labels": range(6)}
    assert scores["count"] == turns
    assert scores["accuracy"] == pytest.approx(reference.accuracy_score(*pair))
    for average, kept in {"weighted": None, "macro": None, "micro": range(1, 6)}.items():
        wanted = reference.f1_score(*pair, average=average, labels=kept, zero_division=0)
        assert scores[f"{average}_f1"] == pytest.approx(wanted)
    rows = [scores["per_class"][name] for name in names]
    np.testing.assert_allclose(
        [[row[key] for row in rows] for key in ("precision", "recall", "f1", "count")],
        reference.precision_recall_fscore_support(*pair, **every, zero_division=0),
    )
    wanted = reference.confusion_matrix(*pair, **every)
    np.testing.assert_array_equal(metrics.confusion(pair[1], true, 6), wanted)


def test_rating_scores_are_scikit_learns():
    from sklearn.feature_selection import r_regression

    true, noise = np.random.default_rng(0).normal(size=(2, 50))
    predicted = (true + noise)[:, None]
    assert metrics.score(labelled([*predicted, [9]], [*true, np.nan], None)) == pytest.approx(
        {
            "count": 50,
            "pearson_r": r_regression(predicted, true)[0],
            "mae": reference.mean_absolute_error(true, predicted),
            "mse": reference.mean_squared_error(true, predicted),
        }
    )


def test_pearson_r_of_a_constant_is_undefined():
    assert metrics.score(labelled([[1.0], [1.0]], [1.0, 2.0], None))["pearson_r"] is None


def test_the_bootstrap_resamples_whole_dialogues():
    answers = [[1.0, 0.0]] * 100, [0.0] * 50 + [1.0] * 50, ("a", "b")
    assert metrics.bootstrap(labelled(*answers, [50, 50]))["accuracy"] == [0, 1]
    interval = metrics.bootstrap(labelled(*answers, [1] * 100))["accuracy"]
    assert interval == pytest.approx([0.4, 0.6], abs=0.015)  # 0.5 ± 1.96 standard errors
    assert metrics.bootstrap(labelled(*answers)) == {}
