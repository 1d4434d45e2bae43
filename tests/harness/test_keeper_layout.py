"""The keeper's files can be read in an order in which each needs only those before it."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "crates/tenure-keeper/src"


def module_of(path: Path) -> tuple[str, ...]:
    return tuple(part for part in path.relative_to(SOURCE).with_suffix("").parts if part not in ("mod", "lib"))


MODULES = {module_of(path): path for path in SOURCE.rglob("*.rs")}


def paths_in(text: str) -> list[list[str]]:
    """`a::{b, c::d}` gives both `a::b` and `a::c::d`."""
    found = []
    for start, group in re.findall(r"\b((?:\w+::)+\w*)(?:\{([^}]*)\})?", re.sub(r"//.*", "", text)):
        found += [(start + item.strip()).split("::") for item in group.split(",")]
    return found


def imports(module: tuple[str, ...]) -> set[tuple[str, ...]]:
    found = set()
    for first, *rest in paths_in(MODULES[module].read_text()):
        base = {"crate": (), "super": module[:-1], "self": module}.get(first, (*module, first))
        if base in MODULES:
            path = (*base, *rest)
            found.add(next(path[:end] for end in range(len(path), -1, -1) if path[:end] in MODULES))
    return found - {module}


def test_no_files_of_the_keeper_import_each_other_in_a_circle() -> None:
    graph = {module: imports(module) for module in MODULES}
    assert ("machine", "table") in graph[("machine",)] and ("machine",) in graph[("driver",)]
    TopologicalSorter(graph).prepare()
