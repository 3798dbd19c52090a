"""The shell sessions in the docs: their commands print what the page shows.

A session is all of a page's `console` blocks, run in one shell from the root of a checkout. A line
that starts with `$ ` is a command, and the lines up to the next one are its output.
UPDATE_DOCS=1 writes the present output into the page.
"""

import os
import re
import shutil

import pytest

from harness.commands import output
from harness.places import BUILD, PROGRAMS, ROOT
from harness.projects import CMAKE
from harness.requirements import require, require_cuda, require_rocm

BLOCK = re.compile(r"(?ms)(?<=^```console\n).*?(?=^```$)")
STEP = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)")
PASS_ROW = r"(?: +[\d.]+ m?s +[\d.]+% .*\n)"
SHOWN_PASSES = 5
# What differs between machines and between runs.
VARYING = {
    r"(?<=Compilers on this machine:\n)(?:  .*\n)+": "COMPILERS\n",
    rf"{PASS_ROW}+": "PASSES\n",
    r"[\d.]+ (?:ms|s|min)\b": "TIME",
    r"[\d.]+ [KMG]iB": "SIZE",
    r"\(\d+\.\ds\)": "(TIME)",
    r"(?<![\w.])/\S+": "PATH",
    r"\d+\.\d+\.\d+|CUDA \d+\.\d+|v\d+\.\d+": "VERSION",
    r"\b[0-9a-f]{32}\b": "TOOLCHAIN",
    r"\d+ \(\d+ busy": "WORKERS",
    r" +": " ",
}


def run_session(commands, folder, user):
    """Returns what each command printed, on either stream."""
    checkout = folder / "passmill-checkout"
    shutil.copytree(ROOT / "examples", checkout / "examples")
    (checkout / "build").mkdir()
    (checkout / "build/bin").symlink_to(PROGRAMS)
    environment = user | {
        "HOME": str(folder),
        "PATH": f"{PROGRAMS}:{CMAKE.parent}:{require_cuda()}/bin:{user['PATH']}",
        # Ninja prints the files in the order in which they finish.
        "CMAKE_BUILD_PARALLEL_LEVEL": "1",
    }
    # The session may choose another cache folder, and so have a daemon that `user` does not stop.
    script = "exec 2>&1; trap 'passmill stop >/dev/null' EXIT\n"
    script += "".join(f"{command}\nprintf '\\0'\n" for command in commands)
    return output("bash", "-c", script, cwd=checkout, env=environment).split("\0")[:-1]


def for_the_page(printed, folder):
    """With a reader's paths, and only the top of each table of passes."""
    for ours, theirs in [
        (f"unix:{folder}", "unix:/run/user/1000"),
        (folder, "/home/you"),
        (BUILD, "/home/you/passmill/build"),
    ]:
        printed = printed.replace(str(ours), theirs)
    long_table = rf"({PASS_ROW}{{{SHOWN_PASSES}}}){PASS_ROW}+(?:  and \d+ faster passes.*\n)?"
    printed = re.sub(long_table, r"\1  ...\n", printed)
    return re.sub(r"\n+\Z", "\n", printed)


def stable(printed):
    for pattern, name in VARYING.items():
        printed = re.sub(pattern, name, printed)
    return printed


@pytest.mark.parametrize(
    "name",
    [
        "getting-started.md",
        "command-line.md",
        "cmake.md",
        "loading.md",
        "ptx.md",
        "tensors.md",
        "vulkan.md",
    ],
)
def test_the_transcript_is_what_its_commands_print(name, folder, user):
    require(CMAKE.exists(), "CMake 4")
    require_rocm()
    page = ROOT / "docs" / name

    def steps():
        return [step for block in BLOCK.findall(page.read_text()) for step in STEP.findall(block)]

    commands = [command for command, _ in steps()]
    assert commands
    printed = [for_the_page(text, folder) for text in run_session(commands, folder, user)]
    if os.environ.get("UPDATE_DOCS"):
        fresh = iter(printed)

        def refresh(block):
            return STEP.sub(lambda step: f"$ {step[1]}\n{next(fresh)}", block[0])

        page.write_text(BLOCK.sub(refresh, page.read_text()))
    for (command, shown), text in zip(steps(), printed, strict=True):
        assert stable(text) == stable(shown), (
            f"{command}\nIf the new output is right, run: UPDATE_DOCS=1 scripts/test -k transcript"
        )
