"""Figures, their bounds, and the table that shows them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

Unit = Callable[[float], str]


def seconds(value: float) -> str:
    if value >= 1:
        return f"{value:.2f} s"
    return f"{value * 1000:.{3 if value < 0.01 else 1}f} ms"


def size(value: float) -> str:
    return f"{value / KIB:,.0f} KiB"


def times(value: float) -> str:
    return f"{value:.2f}x"


def percent(value: float) -> str:
    return f"{value:.2%}"


def count(value: float) -> str:
    return f"{value:,.0f}"


@dataclass(frozen=True)
class Row:
    """One figure for tenure and its peers. The bounds apply to tenure's, divided by that of `over` if it is given."""

    label: str
    unit: Unit
    figures: Mapping[str, float]
    over: str | None = None
    must: float | None = None
    aim: float | None = None

    def cells(self) -> dict[str, str]:
        cells = {name: self.unit(figure) for name, figure in self.figures.items()}
        judged, unit = self.figures["tenure"], self.unit
        if self.over is not None:
            judged, unit = judged / self.figures[self.over], times
            cells[f"over {self.over}"] = times(judged)
        for heading, bound in (("must", self.must), ("aim", self.aim)):
            if bound is not None:
                cells[heading] = f"{unit(bound)} {'met' if judged <= bound else 'MISSED':<6}"
        return cells


def ratios(above: Mapping[str, float], below: Mapping[str, float]) -> dict[str, float]:
    return {name: above[name] / below[name] for name in above}


def render(rows: Sequence[Row]) -> str:
    cells = [row.cells() for row in rows]
    wanted = [name for row in rows for name in row.figures] + [f"over {row.over}" for row in rows] + ["must", "aim"]
    headings = [heading for heading in dict.fromkeys(wanted) if any(heading in line for line in cells)]
    # A bound's heading sits over its number, not over the verdict.
    grid = [["", *(heading + " " * len(" MISSED") if heading in ("must", "aim") else heading for heading in headings)]]
    for row, line in zip(rows, cells, strict=True):
        grid.append([row.label, *(line.get(heading, "") for heading in headings)])
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "\n".join(
        "  ".join(["", label.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip() for label, *rest in grid
    )
