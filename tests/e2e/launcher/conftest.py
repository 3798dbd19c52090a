import pytest

from e2e.launcher.checkout import Checkout


@pytest.fixture
def checkout(folder, language):
    """It has no service, so its steps run here, and it shares nothing with other tests."""
    return Checkout(folder / "a checkout", f"unix:{folder}/nobody", language)
