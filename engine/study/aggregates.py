"""Tables about the patients that a study's models learnt from. Pages read these, and never those patients' rows, so
that they also work where the models have gone without them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd

from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.study import files
from engine.study.reader import Study, cached

WHOLE_STUDY = ""
Compute = Callable[[Study, str], pd.DataFrame]


@dataclass(frozen=True)
class Aggregate:
    name: str
    """It names a file, so a change to it or to the table's columns needs a migration."""
    compute: Compute
    """From the trained study and a task. No line of the result may describe only a few patients."""
    counts: tuple[str, ...]
    """The columns in which a small number is left empty when the table leaves the study."""
    per_task: bool

    def __call__(self, study: Study, task: str = WHOLE_STUDY) -> pd.DataFrame:
        return _table(study.origin, self, task)

    def shared(self, study: Study) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each file to store, and its content."""
        for task in study.origin.tasks if self.per_task else [WHOLE_STUDY]:
            table = self(study, task)
            masked = {name: table[name].mask(table[name].between(1, MIN_GROUP_PATIENTS - 1)) for name in self.counts}
            yield files.of_aggregate(self.name, task), table.assign(**masked)


@cached
def _table(origin: Study, about: Aggregate, task: str) -> pd.DataFrame:
    return about.compute(origin, task) if origin.has_patients else origin.aggregate(about.name, task)


def aggregate(name: str, counts: tuple[str, ...] = (), per_task: bool = True) -> Callable[[Compute], Aggregate]:
    """Declare one. It is stored once it is listed in `engine.pipeline.sharing`."""
    return lambda compute: Aggregate(name, compute, counts, per_task)
