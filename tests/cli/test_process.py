"""What only a real process shows."""

import json
import signal
import subprocess
import sys
import time

import bide

BIDE = [sys.executable, "-m", "bide"]


def test_ctrl_c_keeps_the_best_model_so_far(log_file, tmp_path):
    out = tmp_path / "model.safetensors"
    command = [*BIDE, "train", log_file, "--out", out, "--epochs", "100000"]
    # If this run ignores Ctrl-C, as one in the background does, the child would too.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGINT, before)
        while not out.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert len(bide.load(out).curve) >= 1
    assert list(tmp_path.iterdir()) == [out]


def test_a_log_can_come_through_a_pipe(log, log_file):
    command = [*BIDE, "describe", "/dev/stdin", "--json"]
    printed = subprocess.check_output(command, input=log_file.read_bytes())
    assert json.loads(printed)["workload"]["sha256"] == log.sha256


def test_replaying_a_model_imports_neither_jax_nor_altair(log_file, model):
    code = (
        "import sys; from bide.cli.main import main; status = main(sys.argv[1:]); "
        "sys.exit(status or bool({'jax', 'altair'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", code, "replay", log_file, "--policy", model.label]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "bide", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert loaded & {"cyclopts", "numpy", "polars", "numba", "jax", "altair"} == {"cyclopts"}
