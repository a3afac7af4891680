import json
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import bide
from bide.learn.modelfile import Stored, read_model, write_model


def test_a_saved_model_opens_whole(model, log, tmp_path):
    opened = bide.load(model.label)
    assert (opened.settings, opened.trained_on) == (model.settings, model.trained_on)
    assert opened.curve.equals(model.curve)
    assert bide.replay(log.part(0.5, 1), opened).equals(bide.replay(log.part(0.5, 1), model))
    opened.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == Path(model.label).read_bytes()


def test_any_safetensors_reader_finds_the_metadata(model):
    with safetensors.safe_open(model.label, framework="numpy") as file:
        metadata = file.metadata()
    assert (metadata["format_version"], metadata["agent"]) == ("1", "inspector")
    assert metadata["base"] == "strict:sjf,commit=yes"
    assert json.loads(metadata["features"])[-1] == "backfillable"
    assert json.loads(metadata["trained_on"])["jobs"] == 2000


DAMAGE = {
    "empty": (lambda data: b"", "not a model file"),
    "text": (lambda data: b"1 2 3\n" * 99, "not a model file"),
    "cut in the header": (lambda data: data[:100], "cut short or damaged"),
    "cut in the weights": (lambda data: data[:-100], "cut short or damaged"),
    "a flipped bit": (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum"),
    "an edited base": (lambda data: data.replace(b"strict:sjf", b"strict:saf"), "checksum"),
    "newer": (lambda data: data.replace(b'_version":"1"', b'_version":"7"'), "upgrade bide"),
    "foreign": (lambda data: safetensors.numpy.save({"w": np.ones(3)}), "not a bide model"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_model_gets_one_message_and_status_2(model, log_file, cli, tmp_path, kind):
    damage, message = DAMAGE[kind]
    path = tmp_path / "bad.safetensors"
    path.write_bytes(damage(Path(model.label).read_bytes()))
    assert cli("replay", log_file, "--policy", path).refused(path, message)
    assert cli("explain", path, log_file).refused(path, message)


def test_no_changed_byte_of_the_header_goes_unnoticed(model, tmp_path):
    data, rng = Path(model.label).read_bytes(), random.Random(0)
    for at in rng.sample(range(int.from_bytes(data[:8], "little")), 200):
        (tmp_path / "bad").write_bytes(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        with pytest.raises(bide.InputError):
            bide.load(tmp_path / "bad")


@pytest.mark.parametrize(
    ("tensors", "metadata", "message"),
    [
        ({"weights": np.zeros(5, np.float32)}, {}, "do not fit"),
        ({"weights": np.full(970, np.nan, np.float32)}, {}, "not all numbers"),
        ({}, {"settings": "[]"}, "damaged"),
        ({}, {"agent": "oracle"}, "no agent 'oracle'"),
    ],
)
def test_a_sound_file_with_unusable_content_is_refused(model, tmp_path, tensors, metadata, message):
    stored = read_model(model.label, "batch", ["inspector"])
    write_model(tmp_path / "odd", Stored(stored.tensors | tensors, stored.metadata | metadata))
    with pytest.raises(bide.InputError, match=message):
        bide.load(tmp_path / "odd")
