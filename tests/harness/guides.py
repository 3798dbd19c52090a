"""The commands in the docs."""

import re

from harness.commands import output
from harness.places import ROOT


def code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text())


def code_under(page, heading):
    """The first block of shell commands after that heading."""
    text = (ROOT / "docs" / page).read_text()
    return re.search(rf"(?ms)^#+ {re.escape(heading)}\n.*?^```sh\n(.*?)^```$", text)[1]


def run_shell(script, folder, environment):
    """Returns what it printed. Any command that fails, fails the test."""
    return output("bash", "-ec", script, cwd=folder, env=environment)
