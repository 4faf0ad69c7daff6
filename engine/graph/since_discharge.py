"""What a prediction at home reads besides its stay: the days at home, and the records since discharge.

A record from between stays is filed with the patient's next stay, and one from the day before an admission even has
that stay's codes. Both would tell that the patient came back. So a study that predicts at home has a copy of each,
under the stay that was left and a code of its own. From there on the copies are events like any other.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from engine.cohort.prediction_times import discharged_home
from engine.cohort.timeline import DAY, FOREVER, SECOND, Timeline
from engine.config.tasks import HOME_DAYS, Task
from engine.graph.edges import blocks
from engine.graph.phkg import spans
from engine.graph.vocabulary import code_keys
from engine.schema import CODES, EVENTS, HOME_DAYS_CODE, HOME_NAME, HOME_SYSTEM, MEASURED, as_in_stay
from engine.sources.event_file import ROW_GROUP
from engine.terminology.measurements import readable_name

_DAYS_AT_HOME = pd.DataFrame([("context", "context", HOME_DAYS_CODE, "", "Days at home")], columns=CODES.names)


def _twins(codes: pd.DataFrame) -> pd.DataFrame:
    """Return each code as it is written when it was recorded since discharge."""
    usual = as_in_stay(codes)
    tests = usual["kind"].isin(MEASURED) & ~usual["outside"]
    usual.loc[tests, "name"] = [readable_name(name, True) for name in usual["name"][tests]]
    twins: pd.DataFrame = usual.assign(
        kind="outside",
        system=HOME_SYSTEM + usual["kind"] + " " + usual["system"],
        unit=usual["unit"].mask(usual["system"] == "visit", "so far"),
        name=usual["name"] + HOME_NAME,
    )
    return twins.filter(CODES.names)


def _days_covered(timeline: Timeline) -> np.ndarray:
    """Return until when each stay's days at home run. It is the discharge if the patient did not go home."""
    last_day = timeline.discharged.astype("datetime64[D]") + (HOME_DAYS + 1) * DAY
    return np.where(discharged_home(timeline), np.minimum(last_day, timeline.next_admitted), timeline.discharged)


def _recorded_at_home(timeline: Timeline) -> pd.DataFrame:
    """Return the events that became known in some stay's days at home, each moved to that stay."""
    records, until = timeline.records, _days_covered(timeline)
    outside, parts = (records.codes["kind"] == "outside").to_numpy(), [EVENTS.empty_table()]
    for batch in records.scan().to_batches():
        stay, known, taken = (batch[name].to_numpy() for name in ("stay", "known_time", "taken_time"))
        admitted, is_outside = timeline.admitted[stay], outside[batch["code_id"].to_numpy()]
        is_before = (known < admitted) & (timeline.next_admitted[stay - 1] < FOREVER)
        left = np.where(is_before, stay - 1, stay)
        # A stay's own record from before that day has its id, so no export could have placed it in time.
        placed = is_outside | (is_before & (taken >= admitted - DAY))
        chosen = np.flatnonzero(placed & (known > timeline.discharged[left]) & (known < until[left]))
        parts.append(pa.table(batch.take(chosen)).set_column(0, "stay", pa.array(left[chosen], pa.int32())))
    events: pd.DataFrame = pa.concat_tables(parts).to_pandas()
    return events


def _days_at_home(timeline: Timeline) -> pd.DataFrame:
    """Return an event for each day at home, known as the day begins, whose value is 1 on the day after discharge."""
    first, until = timeline.discharged.astype("datetime64[D]"), _days_covered(timeline)
    count = np.where(until > timeline.discharged, -((first - until) // DAY), 0)
    stay, day = np.repeat(np.arange(len(timeline)), count), spans(np.zeros_like(count), count)
    time = np.maximum(first[stay] + day * DAY, timeline.discharged[stay] + SECOND)
    facts = {"stay": stay, "known_time": time, "taken_time": time, "value": day, "abnormal": False, "bound": 0}
    days: pd.DataFrame = pd.DataFrame(facts)[time <= timeline.follow_up_end]
    return days


def _with_baselines(events: pd.DataFrame, copies: pd.DataFrame, twin: np.ndarray, timeline: Timeline) -> pd.DataFrame:
    """Return the copies, with the stay's last result at the start of each course. It is known when the course is."""
    in_time = events["known_time"].to_numpy() <= timeline.discharged[events["stay"]]
    results = events[in_time & events["value"].notna()].assign(code_id=lambda table: twin[table["code_id"]])
    last = results.sort_values("taken_time", kind="stable").drop_duplicates(["stay", "code_id"], keep="last")
    begun = copies.dropna(subset="value").groupby(["stay", "code_id"], as_index=False)["known_time"].min()
    return pd.concat([last.drop(columns="known_time").merge(begun), copies], ignore_index=True)


def with_home_records(timeline: Timeline, tasks: list[Task], courses: bool) -> Timeline:
    """Return the timeline with the events that predictions at home read, if any of the tasks makes those. The events
    file is written over, and its codes are numbered afresh. Without `courses` no result gets a baseline."""
    if not any(task.at_home for task in tasks):
        return timeline
    records, copies = timeline.records, _recorded_at_home(timeline)
    twins = _twins(records.codes)
    copied = twins.iloc[copies["code_id"].unique()].sort_values("name")
    codes = pd.concat([records.codes, copied[~code_keys(copied).duplicated()], _DAYS_AT_HOME], ignore_index=True)
    order = codes.assign(unit=codes["unit"].str.lower()).sort_values(["kind", "system", "code", "unit"]).index
    codes, renumbered = codes.loc[order].reset_index(drop=True), np.argsort(order).astype(np.int32)
    twin = pd.Index(code_keys(codes)).get_indexer(pd.Index(code_keys(twins)))
    baseline_twin = np.where(records.codes["kind"].isin(MEASURED) & courses, twin, -1)

    copies = copies.assign(code_id=twin[copies["code_id"]]).sort_values(["stay", "known_time"], kind="stable")
    visits = copies[(as_in_stay(codes)["system"] == "visit").to_numpy()[copies["code_id"]]]
    copies.loc[visits.index, "value"] = (visits.groupby(["stay", "code_id"]).cumcount() + 1).astype(np.float32)
    added = [copies, _days_at_home(timeline).assign(code_id=renumbered[-1])]

    events_of, unfinished = records.reader(), records.events_file.with_suffix(".home")
    unfinished.touch(0o600)
    events_a_stay = records.scan().count_rows() / len(timeline)
    with pq.ParquetWriter(unfinished, EVENTS, compression="zstd", use_dictionary=["text"]) as out:
        for block in blocks(np.arange(len(timeline)) * events_a_stay):
            events = events_of(int(block[0]), int(block[-1]) + 1)
            code_id = events["code_id"].to_numpy()
            recorded, days = (table[table["stay"].between(block[0], block[-1])] for table in added)
            recorded = _with_baselines(
                events.filter(baseline_twin[code_id] >= 0).to_pandas(), recorded, baseline_twin, timeline
            )
            new = pa.Table.from_pandas(pd.concat([recorded, days]), EVENTS, preserve_index=False)
            whole = pa.concat_tables([events.set_column(1, "code_id", pa.array(renumbered[code_id])), new])
            out.write_table(whole.sort_by([(name, "ascending") for name in EVENTS.names[:3]]), ROW_GROUP)
    unfinished.replace(records.events_file)
    impossible = records.impossible
    if impossible is not None:
        impossible = impossible.assign(code_id=renumbered[impossible["code_id"]])
    return replace(timeline, records=replace(records, codes=codes, impossible=impossible))
