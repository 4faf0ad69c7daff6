"""Tables of bootstrap intervals, which a large study stores so that its pages need not resample when they open."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from engine.analysis.view import View
from engine.hashing import digest
from engine.study import files
from engine.study.reader import Study, cached

Compute = Callable[[Study, View], pd.DataFrame]


@dataclass(frozen=True)
class StoredTable:
    """A table that is read from the study if it is there, and computed if not. It is never masked.

    The function's name is in the file's, so a function that gets other columns needs another name.
    """

    compute: Compute
    choices: tuple[str, ...]
    """The fields of a `View` that the table depends on, besides the task."""

    def __call__(self, study: Study, view: View) -> pd.DataFrame:
        return _read_or_compute(study, self, self.relevant(study, view))

    def relevant(self, study: Study, view: View) -> View:
        """The view with its model named, and with only the choices that matter to this table."""
        view = replace(view, model=view.model or study.task(view.task).lead)
        return View(view.task, **{choice: getattr(view, choice) for choice in self.choices})

    def name(self, study: Study, view: View) -> str:
        """The table's name among the task's aggregates."""
        view = self.relevant(study, view)
        chosen = digest([getattr(view, choice) for choice in self.choices])
        return f"intervals-{self.compute.__name__.strip('_')}-{chosen[:12]}"


@cached
def _read_or_compute(study: Study, table: StoredTable, view: View) -> pd.DataFrame:
    if files.of_aggregate(name := table.name(study, view), view.task) in study.manifest.files:
        return study.aggregate(name, view.task)
    return table.compute(study, view)


def stored(*choices: str) -> Callable[[Compute], StoredTable]:
    """Declare a `StoredTable`. Training stores it for the views that `engine.analysis.headlines` lists."""
    return lambda compute: StoredTable(compute, choices)
