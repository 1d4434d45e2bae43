"""The mark of the tests that `scripts/sandboxes gvisor` runs inside the sandbox."""

import os

import pytest

only_there = pytest.mark.skipif(
    not os.environ.get("TENURE_UNDER_GVISOR"), reason="needs gVisor: run `scripts/sandboxes gvisor`"
)
