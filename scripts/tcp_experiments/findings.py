"""Each experiment's table in a sentence, for the manual. A range covers all the rows that apply."""

from collections.abc import Mapping, Sequence

from bench.result import Cell, cell_text

Rows = Sequence[Mapping[str, Cell]]


def span(rows: Rows, *columns: str, where: Mapping[str, Cell] = {}) -> str:
    cells = [row[column] for row in rows for column in columns
             if where.items() <= row.items() and "FreeBSD" not in str(row.get("bytes in"))]
    # A ratio times one is a plain number, which is shown without its spread.
    numbers = [1 * cell for cell in cells if isinstance(cell, int | float)]
    return " to ".join(dict.fromkeys(map(cell_text, (min(numbers), max(numbers)))))


def generic(rows: Rows) -> str:
    return ". ".join(f"MTU {mtu}: {span(rows, 'all', where={'MTU': mtu, 'LRO': 'off'})} without "
                     f"LRO, {span(rows, 'all', where={'MTU': mtu, 'LRO': 'on'})} with it"
                     for mtu in (1500, 9000))


def strain(rows: Rows) -> str:
    return (f"{span(rows, 'over generic', where={'strain': 'lock checking'})} with lock checking, "
            f"{span(rows, 'over generic', where={'strain': 'busy CPUs'})} on busy CPUs")


def placement(rows: Rows) -> str:
    shared = span(rows, "over another CPU", where={"reader on": "the worker's CPU"})
    return (f"{shared} on the worker's CPU. "
            f"{span(rows, 'software over trusted')} with checksums in software")


def buffer(rows: Rows) -> str:
    return span(rows, "share")


def lro(rows: Rows) -> str:
    reads, time, peak = (span(rows, column, where={"LRO": "off over on"})
                         for column in ("reads/MB", "CPU s/GB", "peak, Gb/s"))
    return f"{reads} times the reads, {time} times the CPU, {peak} of the peak rate"


def cpu(rows: Rows) -> str:
    ours = [row for row in rows if row["receiver"] != "Linux"]
    return (f"{span(ours, 'with, over Linux')} with the virtual driver, "
            f"{span(ours, 'without, over Linux')} without")


def copy(rows: Rows) -> str:
    return (f"{span(rows, 'spinning')} if the reader spins, "
            f"{span(rows, 'sleeping', 'sleeping to 64K')} if it sleeps")


def tbench(rows: Rows) -> str:
    slowest = span([max(rows, key=lambda row: float(row["fwd's slowest, ms"] or 0))],
                   "fwd's slowest, ms")
    return (f"{span(rows, 'fwd over Linux')}. {span(rows[:1], 'fwd, MB/s')} MB/s for one client, "
            f"{span(rows[-1:], 'fwd, MB/s')} for {span(rows[-1:], 'clients')}. "
            f"The slowest operation took {slowest} ms")


def send(rows: Rows) -> str:
    return (f"{span(rows, 'reference')} in one buffer, "
            f"{span(rows, 'reference, chained')} in a chain")


def writes(rows: Rows) -> str:
    lost = span(rows, "lost in client's queues", "dropped by fwd")
    return f"Of {span(rows, 'packets')} packets, {lost} lost and {span(rows, 'unaccounted')} " \
        "unaccounted for"


FINDINGS = {finding.__name__: finding for finding in (
    generic, strain, placement, buffer, lro, cpu, copy, tbench, send, writes)}
