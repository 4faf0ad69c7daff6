"""Tables about the patients that a study's models learnt from. Pages read these, and never those patients' rows, so
that they also work where the models have gone without them."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from engine.study import files
from engine.study.reader import Study, cached

WHOLE_STUDY = ""
Compute = Callable[[Study, str], pd.DataFrame]


@dataclass(frozen=True)
class Aggregate:
    name: str
    """It names a file, so a change to it or to the table's columns needs a migration."""
    compute: Compute
    """Returns the table, from the trained study and a task."""
    masked: Compute
    """Returns the table as it leaves the study: with nothing that rests on fewer than 11 patients."""
    per_task: bool
    optional: bool
    """Whether models that an older release shared may lack it. Their table is then empty."""

    def __call__(self, study: Study, task: str = WHOLE_STUDY) -> pd.DataFrame:
        return _table(study.origin, self, task)

    def shared(self, study: Study, task: str = WHOLE_STUDY) -> pd.DataFrame:
        """Return the table to store with a study's models."""
        unmasked = self.masked is not self.compute and study.origin.has_patients
        return self.masked(study.origin, task) if unmasked else self(study, task)


@cached
def _table(origin: Study, table: Aggregate, task: str) -> pd.DataFrame:
    """A trained study stores only the tables that are slow to compute."""
    is_absent = files.of_aggregate(table.name, task) not in origin.manifest.files
    if is_absent and origin.has_patients:
        return table.compute(origin, task)
    return pd.DataFrame() if is_absent and table.optional else origin.aggregate(table.name, task)


def aggregate(
    name: str, masked: Compute | None = None, per_task: bool = True, optional: bool = False
) -> Callable[[Compute], Aggregate]:
    """Declare an aggregate, which is stored once it is listed in `engine.pipeline.sharing`. Without `masked`, the
    decorated function's own table must be fit to leave."""
    return lambda compute: Aggregate(name, compute, masked or compute, per_task, optional)
