import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.engines import ENGINES

# So that which ranker `kernel="auto"` takes does not depend on earlier calls.
os.environ.setdefault("RETREVAL_COMPILE_AFTER", "0")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(
    params=[
        pytest.param(engine, marks=() if engine.library == "numpy" else pytest.mark.slow)
        for engine in ENGINES
    ],
    ids=str,
    scope="session",
)
def engine(request):
    return request.param
