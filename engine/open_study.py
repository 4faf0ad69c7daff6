"""The study that users are given: what is stored, and what its models can measure when asked."""

import warnings

import pandas as pd

from engine.inference.explain import drivers_caveat, row_drivers
from engine.study.reader import Study


class OpenStudy(Study):
    """A study: its records, models and predictions. To `Study`, which only reads, it adds what runs the models."""

    def drivers(self, task: str, row: int) -> pd.DataFrame:
        """Return the effect on one risk of removing each entry and each earlier stay in turn, the most raising first.

        The columns are `row`, `stay`, `code_id` (-1 for a whole stay), `value`, `effect` (the risk minus the risk
        without it) and `agreeing` (how many members move the same way). The first call may have to load the models.
        """
        drivers = row_drivers(self, task, row)
        if caveat := drivers_caveat(self, task, row):
            warnings.warn(caveat, stacklevel=2)
        return drivers
