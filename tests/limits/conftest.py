from collections.abc import Iterator

import pytest

from support import Box
from support.cgroups import Cgroups, subtree


@pytest.fixture
def cgroups(box: Box) -> Iterator[Cgroups]:
    with subtree(box) as made:
        yield made


@pytest.fixture
def controllers(cgroups: Cgroups) -> Cgroups:
    cgroups.need_controllers()
    return cgroups
