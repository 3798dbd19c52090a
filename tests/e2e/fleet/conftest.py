import itertools

import pytest

from harness.fleet import Redis
from harness.requirements import require
from harness.s3 import S3, WEED

_NUMBERS = itertools.count()


@pytest.fixture
def redis(folder):
    with Redis(folder) as server:
        yield server


@pytest.fixture(scope="session")
def s3(session_folder):
    require(WEED.exists(), "SeaweedFS")
    (session_folder / "s3").mkdir()
    with S3(session_folder / "s3") as server:
        yield server


@pytest.fixture
def bucket(s3, folder):
    """An empty one. The fleet's secret is in the test's folder."""
    (folder / "secret").write_text("the secret of this fleet\n")
    name = f"bucket-{next(_NUMBERS)}"
    s3.ask("PUT", name)
    return name
