"""The project's Markdown pages. CONTRIBUTING.md says what is checked in them."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from harness.layout import REPOSITORY


class Block(NamedTuple):
    language: str
    mark: str
    text: str
    place: str


class Page:
    def __init__(self, path):
        self.path = path

    def __str__(self):
        return str(self.path.relative_to(REPOSITORY))

    @cached_property
    def tokens(self):
        return MarkdownIt().enable("table").parse(self.path.read_text())

    def blocks(self, *languages):
        fences = (token for token in self.tokens if token.type == "fence")
        found = (
            Block(*[*fence.info.split(), "", ""][:2], fence.content, f"{self}:{fence.map[0] + 1}")
            for fence in fences
        )
        return [block for block in found if not languages or block.language in languages]

    def inline(self, *types):
        return [child for token in self.tokens for child in token.children or () if child.type in types]

    @property
    def links(self):
        return [link.attrs.get("href") or link.attrs["src"] for link in self.inline("link_open", "image")]

    @property
    def anchors(self):
        """As GitHub makes them from the headings."""
        headings = (
            self.tokens[at + 1] for at, token in enumerate(self.tokens) if token.type == "heading_open"
        )
        titles = ("".join(child.content for child in heading.children) for heading in headings)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def _markdown_files():
    for directory, children, names in os.walk(REPOSITORY):
        children[:] = [child for child in children if not child.startswith(".")]
        yield from (Path(directory, name) for name in names if name.endswith(".md"))


PAGES = [Page(path) for path in sorted(_markdown_files())]
