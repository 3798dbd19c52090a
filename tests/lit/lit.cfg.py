"""lit's configuration. A test is a file whose RUN lines are shell commands.

`scripts/test --lit` builds and runs them all. `/usr/lib/llvm-22/bin/lit -v FILE` runs one.
"""

# lit defines `config` before it runs this file.
# ruff: noqa: F821

import os
import sys
from pathlib import Path

import lit.formats

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from harness.places import BUILD, LLVM, PROGRAMS  # noqa: E402

config.name = "passmill"
config.test_format = lit.formats.ShTest()
config.suffixes = [".ll", ".mlir", ".test"]
# As in LLVM, a folder of this name holds files that tests read.
config.excludes = ["Inputs"]
config.test_source_root = str(HERE)
config.test_exec_root = str(BUILD / "lit")
config.environment["PATH"] = f"{PROGRAMS}:{LLVM}:{os.environ['PATH']}"
# lit clears the environment, and the programs find the vendors' tools by these.
for name in ("CUDA_HOME", "CUDA_PATH", "ROCM_PATH"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
