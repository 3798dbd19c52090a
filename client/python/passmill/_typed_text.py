"""Settings and files as people type and save them, read as the C++ client reads them."""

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


def plain_text(contents: bytes) -> str:
    """Without a byte order mark, and with any line ends as newlines."""
    if contents[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = contents.decode("utf-16", errors="replace")
    else:
        text = contents.decode("utf-8-sig", errors="surrogateescape")
    return re.sub(r"\r\n?", "\n", text)
