"""The whole package without `await`. Its objects can be used from any thread.

with tenure.sync.Workspace() as ws:
    result = ws.run(["pytest"], timeout=60)
"""

# The classes are made from their async twins as this is imported. scripts/python-types writes their types, sync.pyi.

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from . import *  # noqa: F403
from . import __all__ as __all__
from ._bridge import STREAMS, block


class _Twin:
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._inner, name)
        return _blocking(member) if callable(member) else _twin_of(member)


class _Iterator(_Twin):
    def __iter__(self) -> _Iterator:
        return self

    def __next__(self) -> Any:
        try:
            return block(self._inner.__anext__)
        except StopAsyncIteration:
            raise StopIteration from None


class _Context(_Twin):
    def __enter__(self) -> Any:
        entered = block(self._inner.__aenter__)
        return self if entered is self._inner else entered

    def __exit__(self, *failure: object) -> Any:
        return block(self._inner.__aexit__, *failure)


_TWINS: dict[type, type[_Twin]] = {}


def _twin_of(value: Any, kind: type[_Twin] | None = None) -> Any:
    if isinstance(value, list):
        return [_twin_of(item) for item in value]
    if kind := kind or _TWINS.get(type(value)):
        twin = kind.__new__(kind)
        twin._inner = value
        return twin
    if inspect.isasyncgen(value) or isinstance(value, asyncio.StreamReader):
        return _Iterator(value)
    if isinstance(value, AbstractAsyncContextManager) and not hasattr(value, "__enter__"):
        return _Context(value)
    return _Twin(value) if isinstance(value, STREAMS) else value


def _blocking(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        return _twin_of(block(function, *(arg._inner if isinstance(arg, _Twin) else arg for arg in args), **keywords))

    return call


def _class(kind: Any) -> type[_Twin]:
    @functools.wraps(kind.__init__)
    def initialise(self: _Twin, *args: Any, **keywords: Any) -> None:
        self._inner = kind(*args, **keywords)

    def constructor(method: Callable[..., Any]) -> Any:
        return classmethod(functools.wraps(method)(lambda cls, *a, **k: _twin_of(block(method, *a, **k), cls)))

    members: dict[str, Any] = {"__doc__": kind.__doc__, "__module__": __name__, "__init__": initialise}
    for name, member in inspect.getmembers(kind, inspect.isroutine):
        if not name.startswith("_"):
            members[name] = constructor(member) if inspect.ismethod(member) else _blocking(member)
    _TWINS[kind] = type(kind.__name__, (_Context if hasattr(kind, "__aenter__") else _Twin,), members)
    return _TWINS[kind]


for _name in ("Workspace", "Job", "Shell", "Process"):
    globals()[_name] = _class(globals()[_name])
for _name in __all__:
    if inspect.iscoroutinefunction(globals()[_name]):
        globals()[_name] = _blocking(globals()[_name])
