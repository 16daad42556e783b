"""The manual's examples, for tests to run."""

import re

from support.projects import REPOSITORY

DOCS = REPOSITORY / "docs"


def blocks(page):
    """Each with its language."""
    return re.findall(r"^```(\w*)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)


def examples(page, language=""):
    return [text for kind, text in blocks(page) if kind == language]
