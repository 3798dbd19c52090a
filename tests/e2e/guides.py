"""The commands in the docs."""

import re

from kit.places import ROOT
from support import output


def code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text())


def run_shell(script, folder, environment):
    """Returns what it printed. Any command that fails, fails the test."""
    return output("bash", "-ec", script, cwd=folder, env=environment)
