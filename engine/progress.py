"""Progress on the terminal. It names stages and counts, never patients."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

Item = TypeVar("Item")
Advance = Callable[[int], None]

console = Console(stderr=True, highlight=False, markup=False)
if console.is_jupyter:  # live bars would need ipywidgets there, so each stage prints one line as it ends
    console = Console(highlight=False, markup=False, force_jupyter=False, force_terminal=False)


def _progress(*middle: BarColumn | MofNCompleteColumn | TextColumn) -> Progress:
    title = TextColumn("{task.description:<24}", markup=False)
    return Progress(SpinnerColumn(finished_text="✓"), title, *middle, TimeElapsedColumn(), console=console)


@contextmanager
def stage(description: str) -> Iterator[None]:
    """Show a spinner while the block runs."""
    with _progress() as progress:
        task = progress.add_task(description, total=1)
        yield
        progress.advance(task)


@contextmanager
def counting(description: str, expected: int) -> Iterator[Advance]:
    """Show a bar, and yield what advances it. The total may be an estimate, or 0 if it is not known."""
    with _progress(BarColumn(), TextColumn("{task.completed:,}")) as progress:
        task, done = progress.add_task(description, total=None), 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            progress.update(task, completed=done, total=max(expected, done + 1) if expected else None)

        yield advance
        progress.update(task, total=done)


def with_progress(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Yield the items, and show a bar that counts them."""
    with _progress(BarColumn(), MofNCompleteColumn()) as progress:
        yield from progress.track(items, total, description=description)
