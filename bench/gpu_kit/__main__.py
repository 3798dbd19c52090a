"""Writes a folder that checks passmill's output on an NVIDIA GPU, and on Vulkan."""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from gpu_kit import manifest
from gpu_kit.contents import write_kit
from gpu_kit.programs import TOOLS
from harness.daemon import Daemon
from harness.places import BUILD

TARGETS = "sm_75,sm_80,sm_89,sm_90,sm_100,sm_120,vulkan"


def _targets(text: str) -> list[str]:
    for target in text.split(","):
        if not re.fullmatch(r"sm_\d+|vulkan", target):
            raise argparse.ArgumentTypeError(f"'{target}' is neither sm_NUMBER nor vulkan")
    return list(dict.fromkeys(text.split(",")))


def _may_replace(folder: Path) -> bool:
    """Only a kit, with nothing added to it."""
    if not folder.is_dir():
        return not folder.exists()
    names = {path.name for path in folder.iterdir()}
    return names in (set(), {manifest.NAME, "README", "bin", "check", "compiled", "data"})


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-kit", description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", default=BUILD / "gpu-kit", help="(build/gpu-kit)"
    )
    parser.add_argument("-t", "--targets", type=_targets, default=TARGETS, help=f"({TARGETS})")
    arguments = parser.parse_args()
    folder: Path = arguments.folder.resolve()
    if not _may_replace(folder):
        parser.error(f"{folder} is neither empty nor a kit")
    if not (TOOLS / "bin/nvcc").exists():
        sys.exit(
            "The kit's compilers are missing. scripts/setup --tests needs micromamba for them."
        )
    with tempfile.TemporaryDirectory(prefix="passmill-kit-") as scratch:
        kit = Path(scratch, "kit")
        kit.mkdir()
        with Daemon(Path(scratch, "daemon")) as daemon:
            try:
                write_kit(kit, daemon, arguments.targets)
            except RuntimeError as error:
                sys.exit(str(error))
        for old in filter(Path.is_dir, folder.glob("*")):
            shutil.rmtree(old)
        shutil.copytree(kit, folder, dirs_exist_ok=True)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    print(f"Wrote {folder}, {size / 1e6:.0f} MB. Copy it to the machine, and run ./check in it.")


if __name__ == "__main__":
    main()
