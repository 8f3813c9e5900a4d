"""Our side of the timings calls the package's insides, so each is run once on a tiny input."""

import pytest

from benchmarks import (
    convergence,
    exports,
    features,
    measure,
    ours,
    scaling,
    size,
    speed,
    stages,
    stand_ins,
    tradeoff,
)
from bieru_jax.data.tables import read_table

TEXTS = ["It is late.", "Is it?", "Yes, very late indeed."]


@pytest.fixture(autouse=True)
def once(monkeypatch):
    monkeypatch.setattr(measure, "in_turns", lambda work, *_: [measure.seconds(work)])
    monkeypatch.setattr(ours, "keep_freed_memory", lambda **_: None)
    monkeypatch.setattr(ours, "utterances", lambda *_: TEXTS)


def test_a_context_models_epoch_counts_three_passes():
    trained, applied = ours.epoch("bieru-lc", [3, 2], batch=2), ours.inference([3, 2])
    assert trained["flop"] == 3 * applied["flop"] > 0


def test_a_stand_in_encoder_loads_and_trains(tmp_path):
    folder = stand_ins.write_encoder(tmp_path / "tiny", stand_ins.TINY, TEXTS)
    assert ours.fine_tune(folder, 3, False)["flop"] == 3 * ours.encode(folder, 3, False)["flop"] > 0


@pytest.mark.parametrize("module", [convergence, features, scaling, size, speed, stages, tradeoff])
def test_each_command_imports_and_explains_its_options(module):
    assert "out:" in module.main.__doc__


def test_each_export_reads_back_as_its_turns(tmp_path):
    texts = [f"Is it number {i}?" for i in range(25)]
    written = dict(exports.write_all(tmp_path / "exports", exports.turns_of(texts)))
    assert len(written) == 18
    for name, path in written.items():
        assert list(read_table(path).conversations.texts) == texts, name
