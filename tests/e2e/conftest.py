import shutil
import tempfile
from pathlib import Path

import pytest

from harness.commands import run_passmill
from harness.compiler import Compiler
from harness.daemon import Daemon, clean_environment
from harness.inputs import own_inputs


def _scratch():
    # pytest's own folders are too long for the path of a socket.
    folder = Path(tempfile.mkdtemp(prefix="passmill-"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


folder = pytest.fixture(_scratch, name="folder")
session_folder = pytest.fixture(_scratch, name="session_folder", scope="session")


@pytest.fixture(scope="session")
def shared_daemon(session_folder):
    with Daemon(session_folder) as daemon:
        yield daemon


@pytest.fixture
def compiler(shared_daemon, folder):
    """For tests that do not care what the daemon has cached or counted."""
    return Compiler(shared_daemon, folder)


@pytest.fixture
def start(folder):
    """Starts a daemon of the test's own. Daemons of one name share a socket and a cache."""
    daemons = []

    def start_daemon(*flags, name="daemon", **options):
        daemons.append(Daemon(folder / name, *flags, **options))
        return Compiler(daemons[-1], folder)

    yield start_daemon
    for daemon in daemons:
        daemon.stop()


@pytest.fixture
def user(folder):
    """The environment of a user with no daemon yet."""
    environment = clean_environment()
    environment |= {"PASSMILL_CACHE_DIR": str(folder / "cache"), "XDG_RUNTIME_DIR": str(folder)}
    yield environment
    run_passmill(environment, "stop")


@pytest.fixture(scope="session")
def inputs():
    return own_inputs()
