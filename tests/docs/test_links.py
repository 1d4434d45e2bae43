"""Every link in the repository's Markdown leads somewhere. Addresses on the web are not fetched."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from support import manual
from support.manual import ROOT

NOT_OURS = {".git", ".venv", "node_modules", "target", "dist", "vendor"}
anchors = cache(manual.anchors)


def files(*suffixes: str) -> Iterator[Path]:
    for directory, children, names in os.walk(ROOT):
        children[:] = sorted(name for name in children if name not in NOT_OURS and not name.endswith("_cache"))
        yield from (Path(directory, name) for name in sorted(names) if name.endswith(suffixes))


def target(page: Path, link: str) -> Path | None:
    url = urlsplit(link)
    if url.scheme:
        return None
    return (page.parent / unquote(url.path)).resolve() if url.path else page


def broken(page: Path) -> Iterator[str]:
    for link in manual.links(page):
        if not (path := target(page, link)):
            continue
        anchor = unquote(urlsplit(link).fragment)
        if not path.exists():
            yield f"{link}: no such file"
        elif anchor and path.suffix == ".md" and anchor not in anchors(path):
            yield f"{link}: no such heading"


def test_links_and_anchors() -> None:
    pages = list(files(".md"))
    assert ROOT / "README.md" in pages
    problems = [f"{page.relative_to(ROOT)}: {problem}" for page in pages for problem in broken(page)]
    assert not problems, "\n".join(["", *problems])


def test_a_broken_link_is_found(tmp_path: Path) -> None:
    page = tmp_path / "page.md"
    page.write_text("# `--a` b's\n# Two\n# Two\n[a](#--a-bs) [b](#two-1) [c](#three) ![d](gone.svg) `[e](code)`\n")
    assert list(broken(page)) == ["#three: no such heading", "gone.svg: no such file"]


def test_the_index_has_every_page() -> None:
    index = ROOT / "docs/README.md"
    listed = {target(index, link) for link in manual.links(index)} | {index}
    assert [str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md") if page not in listed] == []


def test_the_pages_that_code_names_exist() -> None:
    sources = [*files(".rs", ".py", ".go", ".ts", ".toml", ".yml"), *filter(Path.is_file, (ROOT / "scripts").iterdir())]
    named = {(file, page) for file in sources for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [f"{file.relative_to(ROOT)}: {page}" for file, page in sorted(named) if not (ROOT / page).exists()] == []
