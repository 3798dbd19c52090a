"""The commands in the docs."""

import re
import subprocess

from kit.places import ROOT


def code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text())


def run_shell(script, folder, environment):
    """Returns what it printed. Any command that fails, fails the test."""
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout
