"""The repository's Markdown, as a parser sees it: code blocks, headings and links."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    heading: str
    language: str
    title: str | None
    """The file that the reader saves it as, from a fence such as ```toml title="tenure.toml"."""
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


def guides() -> list[str]:
    return sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs/guides").glob("*.md"))


def parse(page: str | Path) -> list[Token]:
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())


def words(inline: Token) -> str:
    return "".join(child.content for child in inline.children or [] if child.type in ("text", "code_inline"))


def blocks(page: str) -> list[Block]:
    """Fenced or indented, in order. `heading` is the nearest one above."""
    tokens, heading, found = parse(page), "", []
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = words(tokens[index + 1])
        elif token.type in ("fence", "code_block"):
            assert token.map
            title = re.search(r'title="(.+)"', token.info)
            language = token.info.partition(" ")[0]
            found.append(Block(page, token.map[0] + 1, heading, language, title[1] if title else None, token.content))
    return found


def anchors(page: str | Path) -> set[str]:
    """Those that GitHub makes of the headings."""
    tokens, seen, found = parse(page), Counter[str](), set()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            slug = re.sub(r"[^\w\- ]", "", words(tokens[index + 1]).lower()).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found


def links(page: str | Path) -> list[str]:
    """The targets of links and images."""
    inlines = [child for token in parse(page) for child in token.children or []]
    return [
        str(child.attrs.get("href", child.attrs.get("src")))
        for child in inlines
        if child.type in ("link_open", "image")
    ]


def code_spans(page: str) -> list[str]:
    return [child.content for token in parse(page) for child in token.children or [] if child.type == "code_inline"]
