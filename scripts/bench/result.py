"""What a study finds, and its form as text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import median, quantiles

Cell = str | int | float | None


class Ratio(float):
    """The median of some rounds' ratios."""

    rounds: int
    spread: float  # half the distance between their quartiles


def median_ratio(these: Iterable[float], those: Iterable[float], scale: float = 1) -> Ratio:
    """Takes the ratio within each round, which cancels drift in the machine's speed."""
    ratios = [scale * this / that for this, that in zip(these, those, strict=True)]
    ratio = Ratio(median(ratios))
    ratio.rounds, ratio.spread = len(ratios), 0
    if len(ratios) > 1:
        lower, _, upper = quantiles(ratios, method="inclusive")
        ratio.spread = (upper - lower) / 2
    return ratio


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
    doubts: list[str] = field(default_factory=list)  # why its figures are not to be trusted

    def add(self, cells: Mapping[str, Cell], rounds: Mapping[str, list[float]]) -> None:
        """A row of these cells, and then the median of each column's rounds."""
        self.rows.append({**cells, **{column: median(some) for column, some in rounds.items()}})
        first = next(iter(cells.values()))
        self.rounds |= {f"{first} {column}": some for column, some in rounds.items()}


def cell_text(cell: Cell) -> str:
    if isinstance(cell, float):
        size = abs(cell)
        decimals = 0 if size >= 100 or size == 0 else 1 if size >= 10 else 2 if size >= 0.1 else 3
        if isinstance(cell, Ratio) and cell.spread:
            decimals = max(decimals, 1)
            return f"{cell:,.{decimals}f} ±{cell.spread:,.{decimals}f}"
        return f"{cell:,.{decimals}f}"
    return f"{cell:,}" if isinstance(cell, int) else cell or "-"


def text_table(lines: Sequence[Sequence[str]]) -> str:
    """In Markdown, with the first line for its headings."""
    return "".join(f"| {' | '.join(line)} |\n"
                   for line in (lines[0], ["---"] * len(lines[0]), *lines[1:]))


def read_table(text: str) -> list[dict[str, str]]:
    """The rows of the one Markdown table in `text`."""
    lines = [[cell.strip() for cell in line.split("|")[1:-1]]
             for line in text.splitlines() if line.startswith("|")]
    return [dict(zip(lines[0], line)) for line in lines[2:]]


def figures(result: Result) -> str:
    """The table, with its units and method."""
    columns = list(dict.fromkeys(column for row in result.rows for column in row))
    lines = [columns, *([cell_text(row.get(column)) for column in columns] for row in result.rows)]
    widths = [max(3, *map(len, cells)) for cells in zip(*lines)]
    lines.insert(1, ["-" * (width - 1) + ":" for width in widths])
    table = "".join(f"| {' | '.join(map(str.rjust, line, widths))} |\n" for line in lines)
    return f"{table}\n{result.note}. From {result.turns}.\n"


def markdown(result: Result) -> str:
    """The figures, how each target fared, and what speaks against them."""
    targets = "".join(f"- {'Met' if target.met else 'MISSED'}: {target.claim}: {target.measured}\n"
                      for target in result.targets)
    doubts = "".join(f"- NOT TO BE TRUSTED: {doubt}\n" for doubt in result.doubts)
    return "\n".join(filter(None, (figures(result), targets, doubts)))


def as_json(result: Result) -> dict[str, object]:
    """`spreads` has an object for each row, with a member for each of its ratios."""
    return {**asdict(result),
            "spreads": [{column: cell.spread if cell.rounds > 1 else None
                         for column, cell in row.items() if isinstance(cell, Ratio)}
                        for row in result.rows]}
