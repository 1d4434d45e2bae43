"""Python values as tenure's JSON, and back."""

from __future__ import annotations

import base64
import dataclasses
import functools
import os
import typing
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

Json: TypeAlias = dict[str, Any]
Word: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Duration: TypeAlias = float | str | timedelta
"""Seconds, or a string such as "250ms" or "1h30m"."""


def text(word: Word) -> str | Json:
    data = os.fsencode(word)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def encoded(input: str | bytes | None) -> bytes | None:
    return input.encode() if isinstance(input, str) else input


def data_of(value: str | Json) -> bytes:
    return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"])


def duration(value: Duration | None, least: float = 0) -> str | None:
    """As in asyncio, a negative time is one that has passed."""
    if value is None or isinstance(value, str):
        return value
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    return f"{max(seconds, least):.6f}"


def decode(kind: type[T], value: Json) -> T:
    """Makes a dataclass. Fields from a newer tenure are ignored."""
    if missing := getattr(kind, "_missing", None):
        value = missing(value) | value
    return kind(
        **{name: read(value[name]) for name, read in _readers(typing.cast(type, kind)) if value.get(name) is not None}
    )


@functools.cache
def _readers(kind: Any) -> list[tuple[str, Callable[[Any], Any]]]:
    return [(name, _reader(hint)) for name, hint in typing.get_type_hints(kind).items()]


def _reader(hint: Any) -> Callable[[Any], Any]:
    if typing.get_origin(hint) is list:
        item = _reader(typing.get_args(hint)[0])
        return lambda values: [item(value) for value in values]
    if typing.get_origin(hint) is dict:
        item = _reader(typing.get_args(hint)[1])
        return lambda values: {name: item(value) for name, value in values.items()}
    if type(None) in typing.get_args(hint):
        return _reader(typing.get_args(hint)[0])
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return functools.partial(decode, hint)
    if isinstance(hint, TypeVar):  # Output.
        return data_of
    if hint is str:
        return lambda value: os.fsdecode(data_of(value)) if isinstance(value, dict) else str(value)
    return lambda value: value
