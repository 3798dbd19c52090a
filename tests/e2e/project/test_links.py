"""The relative links in the project's Markdown, read as GitHub renders them."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

from harness.commands import output
from harness.places import ROOT


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    return re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"(?m)^\[[^]]+\]: +(\S+)", text)


def anchors(page):
    """A heading's anchor is its text without punctuation, and a repeated one gets a number."""
    titles = re.findall(r"(?m)^#+ (.+)", prose(page))
    texts = (re.sub(r"\]\([^)]*\)", "", title).strip() for title in titles)
    counts = Counter(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in texts)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def resolves(page, link):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    if not target.exists() or not target.is_relative_to(ROOT):
        return False
    return not url.fragment or target.suffix != ".md" or url.fragment in anchors(target)


def test_every_relative_link_and_anchor_resolves():
    names = output("git", "ls-files", "-co", "--exclude-standard", "*.md", cwd=ROOT).splitlines()
    found = [(name, link) for name in names for link in links(ROOT / name)]
    assert found
    assert [(name, link) for name, link in found if not resolves(ROOT / name, link)] == []
