"""Draws a study's table as a small SVG file."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bench.result import Plot, Result

INK, FAINT, GRID = "#1f2933", "#6b7785", "#e4e8ec"
# A program keeps its colour from plot to plot. They stay distinct to colour-blind eyes.
COLOURS = {"fwd": "#0b63ce", "l3fwd": "#e8830c", "testpmd-mac": "#8793a1", "testpmd-io": "#b9c2cc",
           "Linux": "#8e4ec6"}
OTHER_COLOURS = ["#0b63ce", "#12a594", "#8e4ec6", "#e8830c"]
STYLE = {
    "svg.fonttype": "none", "svg.hashsalt": "fwd", "font.size": 10,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "text.color": INK, "axes.labelcolor": FAINT, "xtick.color": FAINT, "ytick.color": FAINT,
    "axes.edgecolor": FAINT, "axes.spines.top": False, "axes.spines.right": False,
    "axes.spines.left": False, "axes.grid": True, "axes.grid.axis": "y", "axes.axisbelow": True,
    "grid.color": GRID, "ytick.major.size": 0, "ytick.minor.size": 0, "legend.frameon": False,
}


def colours_of(columns: list[str]) -> dict[str, str]:
    spare = (colour for colour in OTHER_COLOURS if colour not in map(COLOURS.get, columns))
    return {column: COLOURS.get(column) or next(spare) for column in columns}


def draw_bars(axes: Any, table: dict[str, list[Any]], colours: dict[str, str]) -> None:
    labels = next(iter(table.values()))
    width = 0.8 / len(colours)
    for index, (column, colour) in enumerate(colours.items()):
        places = [row + (index + 0.5) * width - 0.4 for row in range(len(labels))]
        bars = axes.bar(places, table[column], 0.9 * width, color=colour, label=column)
        axes.bar_label(bars, fmt="%.1f", fontsize=8, padding=2)
    axes.set_xticks(range(len(labels)), map(str, labels))
    axes.tick_params(axis="x", length=0, labelcolor=INK)
    axes.margins(y=0.1)


def draw_lines(axes: Any, table: dict[str, list[Any]], colours: dict[str, str], plot: Plot) -> None:
    places = next(iter(table.values()))
    for column, colour in colours.items():
        predicted = column in plot.guides.values()
        axes.plot(places, table[column], "o" if predicted else "o-", color=colour, label=column,
                  linewidth=2, markersize=7 if predicted else 5, clip_on=False,
                  zorder=4 if column.startswith("fwd") else 3)
    for guide, subject in plot.guides.items():
        axes.plot(places, table[guide], "--", color=colours.get(subject or "", INK), linewidth=1,
                  label=None if subject else guide)
    if any(plot.guides.values()):
        axes.plot([], [], "--", color=FAINT, linewidth=1, label="predicted")
    if plot.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xticks(places, (f"{place:g}" for place in places))
    if plot.log_y:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:,g}")
    else:
        axes.set_ylim(0, 1.1 * max(1, *(max(table[name]) for name in (*colours, *plot.guides))))


def draw(result: Result, plot: Plot, caption: str, path: Path) -> None:
    table = {column: [row[column] for row in result.rows] for column in result.rows[0]}
    colours = colours_of([column for column in plot.columns if column in table])
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7.2, 3.9))
        axes = figure.add_axes((0.09, 0.19, 0.89, 0.62))
        if plot.bars:
            draw_bars(axes, table, colours)
        else:
            draw_lines(axes, table, colours, plot)
        axes.set(xlabel=next(iter(table)), ylabel=plot.unit)
        figure.text(0.02, 0.93, result.title, fontsize=13, fontweight="bold")
        figure.legend(loc="upper left", bbox_to_anchor=(0.008, 0.92), ncol=6, fontsize=9,
                      columnspacing=1.4, handlelength=1.6)
        figure.text(0.02, 0.02, caption[0].upper() + caption[1:], fontsize=8, color=FAINT)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
