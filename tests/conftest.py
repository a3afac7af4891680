import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # before Numba is imported
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the commands have it

import functools
import json
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import bide
from bide.cli.main import main
from tests.helpers import QUICK_PICKER, told_by_user
from tests.sweeps import Sweep

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_make_parametrize_id(val):
    """Compressed bytes hold the time, and every process must collect the same names."""
    return "bytes" if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def shared():
    """Real logs and reference results, which their terms keep out of the repository."""
    folder = Path(os.environ.get("BIDE_DATA") or Path(__file__).parents[2] / "shared")
    if not (folder / "data" / "swf").is_dir():
        give_up = pytest.fail if os.environ.get("BIDE_REQUIRE_DATA") else pytest.skip
        give_up(f"no real logs in {folder}")
    return folder


@pytest.fixture(scope="session")
def real_log(shared):
    @functools.cache
    def read(name):
        with warnings.catch_warnings(action="ignore", category=bide.Caveat):
            return bide.read(next((shared / "data" / "swf").glob(f"{name}*")))

    return read


@pytest.fixture(scope="session")
def log():
    return bide.generate(4000, procs=32, seed=1)


@pytest.fixture(scope="session")
def log_file(log, tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "jobs.swf"
    bide.write(log, path)
    return path


@pytest.fixture(scope="session")
def model(log, tmp_path_factory):
    """Trained on the first half of `log`. Its label is its path."""
    path = tmp_path_factory.mktemp("models") / "model.safetensors"
    settings = {"base": "strict:sjf,commit=yes", "variant": "published", "epochs": 40}
    return bide.train(log.part(0, 0.5), out=path, **settings)


@pytest.fixture(scope="session")
def by_user():
    """Only the user tells a short job from a long one: odd users' are short."""
    return told_by_user(6000, range(12), seed=0)


@pytest.fixture(scope="session")
def picker(by_user, tmp_path_factory):
    """Trained on the first half of `by_user`."""
    path = tmp_path_factory.mktemp("models") / "picker.safetensors"
    return bide.train(by_user.part(0, 0.5), "irls-0", out=path, **QUICK_PICKER)


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *words):
        """Exit status 2, and one message that has all these words."""
        assert (self.status, self.out) == (2, ""), self.err
        assert len(self.err.splitlines()) == 1, self.err
        assert self.err.startswith("error: ")
        return all(str(word) in self.err for word in words)


@pytest.fixture
def cli(capsys, monkeypatch):
    # On a busy machine, lines of progress would appear among the warnings.
    monkeypatch.setattr("bide.cli.status._SECONDS_PER_LINE", float("inf"))

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])  # a plugin's folder is added to it
    monkeypatch.delitem(sys.modules, "weights_beside", raising=False)
    made = Sweep(tmp_path)
    yield made
    made.close()
