import pytest

from e2e.launcher.checkout import Checkout


@pytest.fixture
def checkout(compiler, folder, language):
    """Its daemon has no toolchains, so its steps run here."""
    return Checkout(folder / "a checkout", compiler.daemon.address, language)
