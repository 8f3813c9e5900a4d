"""Four CPU devices, and two processes on loopback, against one device."""

import json
import socket

import numpy as np
import pytest

from bieru_jax import Predictor
from tests.helpers import QUICK, QUICK_TEXT, finish, flags, member_logits, rows, start, write_rows

ONE = {"JAX_PLATFORMS": "cpu"}
FOUR = ONE | {"JAX_NUM_CPU_DEVICES": "4"}


def start_two_hosts(*arguments, second=()):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cluster = "--coordinator", address, "--processes", 2, "--process-id"
    return [start(*arguments, *own, *cluster, i, env=ONE) for i, own in enumerate(((), second))]


def on_two_hosts(*arguments):
    processes = start_two_hosts(*arguments)
    try:
        (output, notices), (other_output, other_notices) = map(finish, processes)
    finally:
        for process in processes:
            process.kill()
    assert output.count("Saved in") == 1 and "2 cpu devices" in notices
    assert other_output == "" and "epoch" not in other_notices


def losses(run):
    metrics = json.loads((run / "metrics.json").read_text())
    stages = [
        part.get(f"{name}history", [])
        for part in (metrics, *metrics.get("seeds", []))
        for name in ("encoder_", "", "joint_")
    ]
    return [
        (entry["train_loss"], entry["validation"]["loss"]) for stage in stages for entry in stage
    ]


def test_a_split_batch_gives_one_devices_losses_in_every_stage(tmp_path, tiny_bert, monkeypatch):
    data = write_rows(tmp_path / "data.jsonl", rows())
    options = QUICK_TEXT | {"encoder": tiny_bert, "finetune": "joint", "model": "seover-bieru"}
    options["batch_size"] = 8  # which packs into five rows, more than there are devices

    def train(name):
        monkeypatch.setenv("BIERU_CACHE_DIR", str(tmp_path / f"cache-{name}"))
        return "train", "--dataset", data, *flags(options), "--out", tmp_path / name

    finish(start(*train("one"), env=ONE))
    assert "4 cpu devices" in finish(start(*train("four"), env=FOUR))[1]
    on_two_hosts(*train("hosts"))
    assert len(losses(tmp_path / "one")) == 3 + 2 + 1
    wanted = [
        row["p_joy"] for row in Predictor.load(tmp_path / "one", precision="float32").predict(data)
    ]
    for name in ("four", "hosts"):
        np.testing.assert_allclose(losses(tmp_path / name), losses(tmp_path / "one"), rtol=1e-3)
        assert [
            row["p_joy"] for row in Predictor.load(tmp_path / name).predict(data)
        ] == pytest.approx(wanted, abs=5e-3)
    finish(start("predict", tmp_path / "one", data, "--out", tmp_path / "out.jsonl", env=FOUR))
    answers = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [row["p_joy"] for row in answers] == pytest.approx(wanted, abs=5e-3)


def test_with_a_small_batch_the_seeds_are_split(tmp_path):
    data = write_rows(tmp_path / "data.jsonl", rows(features=True))
    train = (
        "train",
        "--dataset",
        data,
        *flags(QUICK | {"model": "utterance", "batch_size": 1, "seeds": 3}),
        "--out",
    )
    finish(start(*train, tmp_path / "one", env=ONE))
    finish(start(*train, tmp_path / "four", env=FOUR))
    on_two_hosts(*train, tmp_path / "hosts")
    for name in ("four", "hosts"):
        wanted = member_logits(tmp_path / "one")
        np.testing.assert_allclose(member_logits(tmp_path / name), wanted, atol=1e-5)


@pytest.mark.parametrize("differs", ["learning_rate", "data fingerprint"])
def test_processes_with_other_settings_or_data_are_refused(differs, tmp_path):
    data = write_rows(tmp_path / "data.jsonl", rows(features=True))
    other = write_rows(tmp_path / "other.jsonl", rows(features=True, seed=1))
    second = ("--learning-rate", 0.5) if differs == "learning_rate" else ("--dataset", other)
    arguments = "train", "--dataset", data, *flags(QUICK), "--out", tmp_path / "run"
    for process in start_two_hosts(*arguments, second=second):
        notices = process.communicate(timeout=200)[1]
        assert process.returncode == 1 and differs in notices and "--processes 1" in notices
    assert not (tmp_path / "run").exists()


def test_one_process_trains_alone_inside_a_slurm_job(bieru, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    monkeypatch.delattr("jax.distributed.initialize")
    data = write_rows(tmp_path / "data.jsonl", rows(features=True))
    options = flags(QUICK | {"dataset": data, "out": tmp_path / "run", "processes": 1})
    assert bieru("train", *options)[0] == 0
