"""Under a time split, training rows are labelled from the records as they stood at the cut, and from nothing later."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.dataset as ds
from scipy import sparse

from engine.cohort.rows import Cohort, flow_of, usable
from engine.cohort.timeline import DAY, Timeline
from engine.config.tasks import Task
from engine.errors import SettingsError
from engine.schema import Records
from engine.wording import day

_HAND_OVER = 2 * DAY
"""The longest time after a discharge in which another stay may turn out to continue it."""
_MATRICES = ("labels", "coded_later")


@dataclass(frozen=True, kw_only=True)
class _RecordsThen(Records):
    cut: np.datetime64

    def scan(self, columns: list[str] | None = None, where: pc.Expression | None = None) -> ds.Scanner:
        known = self.column("known_time") < self.cut.item()
        return super().scan(columns, known if where is None else where & known)


class _TimelineThen(Timeline):
    @cached_property
    def finished(self) -> np.ndarray:
        return np.asarray((self.discharged <= self.follow_up_end - _HAND_OVER) & self.end_recorded)


def timeline_before(timeline: Timeline, cut: np.datetime64) -> Timeline:
    """Return the same stays, with follow-up ending at the cut and no event that became known after it."""
    end = pd.Timestamp(min(timeline.follow_up_end, cut - np.timedelta64(1, "us"))).to_pydatetime()
    then = replace(timeline, records=_RecordsThen(**vars(timeline.records), cut=cut), data_end=end)
    return _TimelineThen(**vars(then))


def labels_before(labels: pd.DataFrame, task: Task, cut: np.datetime64, days: int | None) -> pd.DataFrame:
    """Return a file's labels without those whose window had not passed by the cut. An event may have come sooner, but
    to keep those would keep only positives."""
    if days is None:
        raise SettingsError(
            f"The label file {task.name} does not say when each outcome was settled, so training could learn from "
            "after the cut. Give --label-days, the most days from a prediction until its outcome is known."
        )
    return labels.assign(label=labels["label"].where(labels["prediction_time"] + days * DAY < cut))


def as_learnt(cohort: Cohort, before: Cohort, then: Timeline, cut: np.datetime64) -> Cohort:
    """Return the cohort with each training row as in `before`, or excluded if its outcome was not settled `then`."""
    rows, moment = cohort.rows, ["stay", "prediction_time"]
    settled = before.rows["label"].notna().to_numpy() & (before.rows["split"] == "train").to_numpy()
    if not cohort.task.from_file:
        settled &= then.finished[then.last_part[before.rows["stay"]]]
    twin = pd.MultiIndex.from_frame(before.rows[moment]).get_indexer(pd.MultiIndex.from_frame(rows[moment]))
    learnt = np.append(settled, False)[twin]
    source = np.where(learnt, len(rows) + twin, np.arange(len(rows)))

    merged = pd.concat([rows, before.rows], ignore_index=True).iloc[source].reset_index(drop=True)
    merged["excluded"] = np.where(rows["split"] == "train", ~learnt, rows["excluded"])
    matrices = {
        name: sparse.vstack([getattr(cohort, name), getattr(before, name)], "csr")[source] for name in _MATRICES
    }
    rule = f"If admitted before {day(pd.Timestamp(cut))}, the outcome was settled by then"
    positive = usable(rows) & (rows["label"] == 1).to_numpy()
    steps = flow_of(then.patient[rows["stay"]], positive, {rule: usable(merged)})
    return replace(cohort, rows=merged, flow=[*cohort.flow, *steps], cut=cut, **matrices)
