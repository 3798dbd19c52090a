"""The real Triton, which has a Python of its own."""

from pathlib import Path

from harness.daemon import clean_environment
from harness.inputs import SOURCES
from harness.places import BUILD, ROOT

TRITON = BUILD / "tools/triton"


def triton_environment(folder: Path) -> dict[str, str]:
    """For the Python of TRITON, with its ptxas, our package and the kernels."""
    environment = {
        name: value for name, value in clean_environment().items() if not name.startswith("TRITON_")
    }
    return environment | {
        "PATH": f"{TRITON / 'bin'}:{environment['PATH']}",
        "PYTHONPATH": f"{ROOT / 'client/python'}:{SOURCES}",
        "TRITON_CACHE_DIR": str(folder / "triton"),
    }
