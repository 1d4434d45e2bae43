"""Whether this kernel has what `--fence-signals` needs."""

import ctypes

import pytest

LANDLOCK_CREATE_RULESET, ASK_VERSION, HAS_SIGNAL_SCOPE = 444, 1, 6
CAN_FENCE = ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, ASK_VERSION) >= HAS_SIGNAL_SCOPE
fenced = pytest.mark.skipif(not CAN_FENCE, reason="needs Landlock's signal scope, of Linux 6.12")
