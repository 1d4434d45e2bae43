"""python_names.py PACKAGE: prints each public name, base class and parameter of a copy of the Python package."""

import dis
import importlib.util
import inspect
import sys
from collections.abc import Iterator
from typing import Any


def parameters(path: str, function: Any) -> Iterator[str]:
    if inspect.iscoroutinefunction(function):
        yield f"{path} is async"
    for place, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{path}({parameter.kind.description})"
            continue
        if parameter.kind != parameter.POSITIONAL_ONLY:
            yield f"{path}({name}=)"
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{path}({name}) is at {place}"
        if parameter.default is not parameter.empty:
            yield f"{path}({name}) is optional"


def names(path: str, value: Any) -> Iterator[str]:
    yield path
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield from parameters(path, value)
    elif inspect.isclass(value):
        yield from (f"{path} is a {base.__name__}" for base in value.__mro__ if not base.__name__.startswith("_"))
        annotated = [name for base in value.__mro__ for name in getattr(base, "__annotations__", {})]
        for name in {*dir(value), *annotated, *assigned(value)}:
            if not name.startswith("_") or name in ("__aenter__", "__aexit__", "__aiter__", "__await__"):
                member = getattr(value, name, None)
                yield from names(f"{path}.{name}", None if inspect.isclass(member) else member)
        # Programs make no dataclass of the package's, so its fields may change places.
        if inspect.isfunction(value.__init__) and not hasattr(value, "__dataclass_fields__"):
            yield from parameters(path, value.__init__)


def assigned(kind: type) -> list[str]:
    """The attributes that `__init__` sets."""
    initialiser = vars(kind).get("__init__")
    steps = dis.get_instructions(initialiser) if inspect.isfunction(initialiser) else ()
    return [step.argval for step in steps if step.opname == "STORE_ATTR"]


def main(directory: str) -> None:
    spec = importlib.util.spec_from_file_location("tenure", f"{directory}/__init__.py")
    assert spec and spec.loader
    package = sys.modules["tenure"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    for name in package.__all__:
        print(*names(name, getattr(package, name)), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
