"""What tests import. `tests/README.md` is the tour."""

from support.actors import Actor
from support.box import Box, Process, Result
from support.containers import Container
from support.processes import alive, await_gone, await_state, freeze, named, process_table
from support.streams import Channel, Terminal
from support.waiting import PATIENCE, settle, until

__all__ = [
    "PATIENCE",
    "Actor",
    "Box",
    "Channel",
    "Container",
    "Process",
    "Result",
    "Terminal",
    "alive",
    "await_gone",
    "await_state",
    "freeze",
    "named",
    "process_table",
    "settle",
    "until",
]
