"""One row's drivers, for the pages: measured once and kept, or without waiting for the models."""

import pandas as pd

from engine.inference.explain import row_drivers
from engine.inference.stored import lead_is_restored
from engine.study.reader import Study, cached


@cached
def measured_drivers(study: Study, task: str, row: int) -> pd.DataFrame:
    """Return the table of `OpenStudy.drivers`, loading the models if the study did not store it."""
    return row_drivers(study, task, row)


def effects_at_hand(study: Study, task: str, row: int) -> pd.DataFrame:
    """Return the `stay`, `code_id` and `effect` of the row's drivers: only the stored ones until the models load."""
    drivers = measured_drivers(study, task, row) if lead_is_restored(study, task) else study.stored_drivers(task, row)
    return drivers[["stay", "code_id", "effect"]]
