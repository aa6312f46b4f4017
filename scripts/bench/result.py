"""What a study finds, and its form as text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median

Cell = str | int | float | None


@dataclass
class Plot:
    """Of the named columns against the first."""

    columns: list[str]
    unit: str
    bars: bool = False
    log_x: bool = False
    log_y: bool = False
    # Columns drawn as dashed lines, each in the colour of the column that it predicts, if any.
    guides: dict[str, str | None] = field(default_factory=dict)


@dataclass
class Target:
    claim: str
    measured: str
    met: bool


@dataclass
class Result:
    title: str
    note: str  # the units, and the conditions that differ from the run's
    rows: list[dict[str, Cell]] = field(default_factory=list)
    plot: Plot | None = None
    targets: list[Target] = field(default_factory=list)
    rounds: dict[str, list[float]] = field(default_factory=dict)  # behind the medians
    turns: str = ""  # how many rounds, and how long
    has_own_ports: bool = False  # so the run's rings and traffic played no part

    def add(self, cells: Mapping[str, Cell], figures: Mapping[str, list[float]]) -> None:
        """A row of these cells, and then the median of each column's figures."""
        self.rows.append({**cells, **{column: median(some) for column, some in figures.items()}})
        first = next(iter(cells.values()))
        self.rounds |= {f"{first} {column}": some for column, some in figures.items()}


def cell_text(cell: Cell) -> str:
    if isinstance(cell, float):
        size = abs(cell)
        decimals = 0 if size >= 100 or size == 0 else 1 if size >= 10 else 2 if size >= 0.1 else 3
        return f"{cell:,.{decimals}f}"
    return f"{cell:,}" if isinstance(cell, int) else cell or "-"


def markdown(result: Result) -> str:
    """The table, and how each target fared."""
    columns = list(dict.fromkeys(column for row in result.rows for column in row))
    lines = [columns, *([cell_text(row.get(column)) for column in columns] for row in result.rows)]
    widths = [max(3, *map(len, cells)) for cells in zip(*lines)]
    lines.insert(1, ["-" * (width - 1) + ":" for width in widths])
    table = "".join(f"| {' | '.join(map(str.rjust, line, widths))} |\n" for line in lines)
    targets = "".join(f"- {'Met' if target.met else 'MISSED'}: {target.claim}: {target.measured}\n"
                      for target in result.targets)
    return "\n".join(filter(None, (table, f"{result.note}. From {result.turns}.\n", targets)))
