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
from ._functions import create_subprocess_exec, create_subprocess_shell, prepare, run
from ._job import Job
from ._prepared import Prepared
from ._process import Process
from ._schema import (
    AgentJob,
    Cursor,
    Ended,
    Found,
    Generation,
    JobInfo,
    Leader,
    LeftRunning,
    Member,
    Output,
    Paused,
    Probed,
    ProcessInfo,
    ProcessStopped,
    Removed,
    Replaced,
    Report,
    Screen,
    ShellResult,
    Spared,
    StackEntry,
    StackEnv,
    StackUp,
    Stopped,
    Stray,
    Survivor,
    Swept,
    Usage,
)
from ._shell import Shell
from ._spec import Options, StartOptions
from ._types import Result
from ._values import Chunk
from ._workspace import Workspace

__version__ = _VERSION

__all__ = [
    "AgentJob",
    "BinaryError",
    "Chunk",
    "Cursor",
    "DisconnectedError",
    "Ended",
    "Found",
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
    "Prepared",
    "Probed",
    "Process",
    "ProcessInfo",
    "ProcessStopped",
    "Removed",
    "Replaced",
    "Report",
    "Result",
    "Screen",
    "Shell",
    "ShellResult",
    "Spared",
    "StackEntry",
    "StackEnv",
    "StackUp",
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
    "create_subprocess_exec",
    "create_subprocess_shell",
    "prepare",
    "run",
]
