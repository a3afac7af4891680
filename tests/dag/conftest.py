import pytest

import bide
from tests.dag.cases import QUICK, TRICKY, saved


@pytest.fixture(scope="session")
def tricky(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("dag"), *TRICKY)


@pytest.fixture(scope="session")
def dag_model(tricky):
    return bide.dag.train(tricky, out=tricky.with_name("model.safetensors"), **QUICK)
