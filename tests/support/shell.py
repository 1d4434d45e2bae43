"""A shell of the command line."""

from typing import Any

from support.box import Box


class Shell:
    def __init__(self, box: Box, flags: str = "", **options: Any) -> None:
        self.box, self.flags, self.options = box, flags, options

    def run(self, command: str | bytes, flags: str = "") -> Any:
        """The result, whatever it is."""
        __tracebackhide__ = True
        return self.box.tenure(f"shell run --json {self.flags} {flags} --", command, **self.options).json

    def ok(self, command: str | bytes, flags: str = "") -> str:
        """The output of a command that must succeed, with nothing to warn of."""
        __tracebackhide__ = True
        result = self.run(command, flags)
        assert (result["status"], result["code"], result.get("warnings")) == ("exited", 0, None), result
        output: str = result["output"]
        return output

    def wait(self, job: str, flags: str = "") -> Any:
        __tracebackhide__ = True
        return self.box.json(f"shell wait {flags}", job, **self.options)

    def close(self) -> Any:
        __tracebackhide__ = True
        return self.box.json(f"shell close {self.flags}", **self.options)
