"""Everything a command starts ends with it. Nothing else is touched.

async with tenure.Workspace() as ws:
    result = await ws.run(["pytest"], timeout=60)
    web = await ws.start(["npm", "run", "dev"], ready="port", port="auto")
"""

from ._binary import VERSION as _VERSION
from ._binary import binary
from ._errors import (
    BinaryError,
    DisconnectedError,
    NameTakenError,
    NoSuchJobError,
    NotExecutableError,
    NotFoundError,
    NotReadyError,
    NotStoppedError,
    OccupiedError,
    StoppingError,
    TenureError,
    UsageError,
    WaitTimeoutError,
)
from ._job import Job
from ._process import Process
from ._shell import LeftRunning, Shell, ShellResult
from ._spec import Options, StartOptions
from ._types import (
    Chunk,
    Cursor,
    Ended,
    Generation,
    JobInfo,
    Leader,
    Member,
    Output,
    Paused,
    Removed,
    Report,
    Result,
    Screen,
    Spared,
    Stopped,
    Stray,
    Survivor,
    Swept,
    Usage,
)
from ._workspace import Workspace, run

__version__ = _VERSION

__all__ = [
    "BinaryError",
    "Chunk",
    "Cursor",
    "DisconnectedError",
    "Ended",
    "Generation",
    "Job",
    "JobInfo",
    "Leader",
    "LeftRunning",
    "Member",
    "NameTakenError",
    "NoSuchJobError",
    "NotExecutableError",
    "NotFoundError",
    "NotReadyError",
    "NotStoppedError",
    "OccupiedError",
    "Options",
    "Output",
    "Paused",
    "Process",
    "Removed",
    "Report",
    "Result",
    "Screen",
    "Shell",
    "ShellResult",
    "Spared",
    "StartOptions",
    "Stopped",
    "StoppingError",
    "Stray",
    "Survivor",
    "Swept",
    "TenureError",
    "Usage",
    "UsageError",
    "WaitTimeoutError",
    "Workspace",
    "binary",
    "run",
]
