"""A program: `_exec.py SETTINGS ARGV...` applies the settings that no job option covers, then executes the command.

If they were applied to `tenure run`, these settings would affect tenure too, or would not reach the command. This file
imports nothing from the package, and applies them in the same order as `subprocess`.
"""

import json
import os
import signal
import sys


def main() -> None:
    settings, argv = json.loads(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(settings["errors"], False)
    is_exec = False
    try:
        # Python changed these as it started.
        if settings["restore_signals"]:
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
        os.environ.pop("LC_CTYPE", None)
        os.environ.update(settings["locale"])

        if "umask" in settings:
            os.umask(settings["umask"])
        if "process_group" in settings:
            os.setpgid(0, settings["process_group"])
        if "extra_groups" in settings:
            os.setgroups(settings["extra_groups"])
        if "group" in settings:
            os.setregid(settings["group"], settings["group"])
        if "user" in settings:
            os.setreuid(settings["user"], settings["user"])
        is_exec = True
        # Unlike `os.execvp`, this imports nothing, which the new user may be unable to.
        failure: OSError = FileNotFoundError(2, "")
        for path in settings["paths"]:
            try:
                os.execv(path, argv)
            except OSError as error:
                failure = error if isinstance(failure, FileNotFoundError | NotADirectoryError) else failure
        raise failure
    except (OSError, ValueError, OverflowError) as error:
        os.write(settings["errors"], json.dumps([getattr(error, "errno", 22), is_exec]).encode())
        os._exit(127)


if __name__ == "__main__":
    main()
