"""Variables and paths as people type them, read as the C++ client reads them."""

import os
import re
from pathlib import Path

_QUOTED = re.compile("\"([^\"]*)\"|'([^']*)'|\u201c([^\u201d]*)\u201d|\u2018([^\u2019]*)\u2019")


def setting_variable(name: str) -> str:
    """Trimmed and unquoted: Docker's files of variables keep quotes and carriage returns."""
    text = os.environ.get(name, "").strip(" \t\r\n\u00a0")
    return text[1:-1] if _QUOTED.fullmatch(text) else text


def expand_home(path: str) -> Path:
    """If the user of a leading ~USER is unknown, it stays."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        return Path(path)
