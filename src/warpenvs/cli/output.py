"""Progress, JSON, tables, and text that is safe to print."""

import dataclasses
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console
from rich.table import Column, Table


def printable(text: str) -> str:
    """With control characters spelt out, since a terminal would obey those that come from a file."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def progress_display(*columns: progress.ProgressColumn) -> progress.Progress:
    label = progress.TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    hidden = not sys.stderr.isatty()
    return progress.Progress(label, *columns, console=console, transient=True, disable=hidden, refresh_per_second=4)


@contextmanager
def status_line(first: str) -> Iterator[Callable[[str], None]]:
    """For work of unknown length: what is being done, and the time so far. Gives a function that changes the text."""
    with progress_display(progress.TimeElapsedColumn()) as display:
        line = display.add_task(first)
        yield lambda doing: display.update(line, description=doing)


def print_json(result: Any) -> None:
    """Dataclasses become objects."""
    print(json.dumps(result, indent=2, default=dataclasses.asdict))


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]], text_columns: Sequence[int] = (0,)) -> None:
    columns = [Column(name, justify="left" if k in text_columns else "right") for k, name in enumerate(headers)]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)
