"""The manual's examples, for tests to run."""

import re

from support.projects import REPOSITORY

DOCS = REPOSITORY / "docs"


def examples(page, language=""):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)
    return [text for kind, text in blocks if kind == language]
