"""What a study finds, and its form as text."""

from dataclasses import dataclass, field

Cell = str | int | float | None


@dataclass
class Plot:
    """Of the named columns against the first."""

    columns: list[str]
    unit: str
    bars: bool = False
    log_x: bool = False
    log_y: bool = False


@dataclass
class Target:
    claim: str
    measured: str
    met: bool


@dataclass
class Result:
    title: str
    rows: list[dict[str, Cell]] = field(default_factory=list)
    plot: Plot | None = None
    targets: list[Target] = field(default_factory=list)
    rounds: dict[str, list[float]] = field(default_factory=dict)  # behind the medians


def cell_text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.{0 if cell >= 1000 or cell == 0 else 1 if cell >= 20 else 2}f}"
    return f"{cell:,}" if isinstance(cell, int) else cell or "-"


def markdown(result: Result) -> str:
    columns = list(dict.fromkeys(column for row in result.rows for column in row))
    lines = [columns, *([cell_text(row.get(column)) for column in columns] for row in result.rows)]
    widths = [max(3, *map(len, cells)) for cells in zip(*lines)]
    lines.insert(1, ["-" * (width - 1) + ":" for width in widths])
    table = "".join(f"| {' | '.join(map(str.rjust, line, widths))} |\n" for line in lines)
    targets = "".join(f"- {'Met' if target.met else 'MISSED'}: {target.claim}: {target.measured}\n"
                      for target in result.targets)
    return "\n".join(part for part in (f"## {result.title}\n", table, targets) if part)
