"""What putting `tenure run --` before a command costs in time."""

import os
import statistics
from collections.abc import Iterator

from .lab import Lab, medians
from .programs import wrapped
from .table import Row, seconds

ROUNDS = 300
HISTORY = 5000


def launch(lab: Lab) -> Iterator[Row]:
    lab.check_run_is_recorded()
    yield from _rows(lab, "")
    yield _without_locale(lab)
    lab.finish_jobs(HISTORY)
    lab.output(lab.tenure, "gc")
    yield from _rows(lab, f", after {HISTORY:,} jobs and a prune")
    lab.check_run_is_recorded()


def _rows(lab: Lab, when: str) -> Iterator[Row]:
    samples = _race(lab)
    # The median would hide work that only one launch in many does, such as pruning.
    means = {name: statistics.fmean(values) for name, values in samples.items()}
    for label, figures in (("median", medians(samples)), ("mean", means)):
        yield Row(label + when, seconds, figures, over="timeout", must=1.3, aim=1.0)


def _without_locale(lab: Lab) -> Row:
    """The bounds are set against a `timeout` that loads a locale. In a bare container it has none, and is faster."""
    locale = os.environ.pop("LANG")
    samples = _race(lab)
    os.environ["LANG"] = locale
    return Row("median, no locale", seconds, medians(samples), over="timeout")


def _race(lab: Lab) -> dict[str, list[float]]:
    return lab.race(ROUNDS, wrapped(lab.tenure, ["/bin/true"], timeout=10))
