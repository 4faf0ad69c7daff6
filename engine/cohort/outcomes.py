"""Each stay's outcome for a task, and whether the records can tell it."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from engine.cohort.hazards import CENSORED, COMPETING, OUTCOME
from engine.cohort.outputs import SUBTYPES, output_matrix
from engine.cohort.prediction_times import PredictionTimes, time_by_date
from engine.cohort.timeline import DAY, FOREVER, Timeline
from engine.config.tasks import Task
from engine.wording import counted

_NO_DEATHS = "These records hold no deaths after discharge"
NO_STAYS = "A registry has no stays or readmissions, only death after its baseline. Map stays under [stays]"
_NOT_LOST, _FEW_LOST = "Not lost to follow-up", 0.05
_STAYS_WITH_A_DEATH = 200
"""Among so many finished stays in hospital, the lack of any death is a fault of the export."""


@dataclass(frozen=True)
class Outcomes:
    """A task's outcomes, with one entry a stay."""

    positive: np.ndarray
    known: dict[str, np.ndarray]
    """By each rule's name, the stays that pass it. A stay has a label only if it passes all."""
    following: sparse.csr_array
    """[stays, stays]: the later stays that the outcome is read from."""
    time_to_event: dict[str, np.ndarray] = field(default_factory=dict)
    """For a task with horizons, the `days_observed` and the `event` that ended them. For a yes-or-no task that loses
    patients, the `days_followed` until the outcome was settled or the patient was lost."""

    def take(self, entries: np.ndarray) -> "Outcomes":
        known = {rule: passed[entries] for rule, passed in self.known.items()}
        time_to_event = {name: column[entries] for name, column in self.time_to_event.items()}
        return Outcomes(self.positive[entries], known, self.following[entries], time_to_event)


def as_recorded(timeline: Timeline, task: Task) -> Task:
    """Return the task with the nearest outcomes that these records have, and words that say so."""
    if "death" in task.events and not timeline.has_deaths_after_discharge and (task.counts_return or task.codes):
        caveat = f"{_NO_DEATHS}, so only deaths in hospital count."
        task = _replaced(task, "death", "death-in-hospital", "deaths outside hospital are not recorded", caveat)
    if "unplanned-readmission" in task.events and not timeline.typed.any() and not _too_unclear(timeline, task):
        caveat = "These records do not say which admissions were planned, so every readmission counts."
        task = _replaced(task, "unplanned-readmission", "readmission", "planned readmissions count too", caveat)
    if timeline.records.provenance.is_registry:
        task = _in_registry(timeline, task)
    if task.days and task.binary and (lost := _share_lost(timeline, task)) > _FEW_LOST:
        caveat = (
            f"{lost:.0%} of those at risk are lost to follow-up within {counted(task.days, 'day')} and have no label. "
            "The others are weighted to make up for them, in calibration and in the scores. A task with a list of days "
            "also learns from them."
        )
        task = task.model_copy(update={"caveats": (*task.caveats, caveat)})
    if task.at == "admission" and timeline.admitted_by_date:
        when = time_by_date(task)
        caveat = (
            f"These records give admissions as dates without times, so the prediction at {task.predicted_at} is made "
            f"at {when}. Patients who have left or died by then have no prediction."
        )
        task = _with_caveat(task, f"of those still in hospital at {when}", caveat)
    return task


def _in_registry(timeline: Timeline, task: Task) -> Task:
    """Return the task from a baseline. A registry that does not say who has heart failure is its own population."""
    unsaid = task.population and task.population.codes == timeline.heart_failure_lists
    population = None if unsaid and not timeline.heart_failure.any() else task.population
    return task.model_copy(update={"population": population, "from_baseline": True})


def _share_lost(timeline: Timeline, task: Task) -> float:
    """Return the share of stays that have no label only because the patient was lost to follow-up."""
    if (timeline.followed_until == FOREVER).all():
        return 0
    known = outcomes_of(timeline, task).known
    others = _known_unless_lost(known)
    return float(1 - np.all(list(known.values()), axis=0)[others].mean()) if others.any() else 0


def _known_unless_lost(known: dict[str, np.ndarray]) -> np.ndarray:
    return np.asarray(np.all([passed for rule, passed in known.items() if not rule.startswith(_NOT_LOST)], axis=0))


def _replaced(task: Task, old: str, new: str, aside: str, caveat: str) -> Task:
    events = tuple(dict.fromkeys(new if event == old else event for event in task.events))
    return _with_caveat(task.model_copy(update={"events": events}), aside, caveat)


def _with_caveat(task: Task, aside: str, caveat: str) -> Task:
    has_aside = task.caveats and task.event.endswith(")")
    event = f"{task.event.removesuffix(')')}; {aside})" if has_aside else f"{task.event} ({aside})"
    return task.model_copy(update={"event": event, "caveats": (*task.caveats, caveat)})


def _too_unclear(timeline: Timeline, task: Task) -> str | None:
    """Return the reader's refusal for what the task rests on, if it has one."""
    rests_on = {"plans": "unplanned-readmission" in task.events, "diagnoses": task.reads_diagnoses}
    return next((refusal for part, refusal in timeline.records.provenance.unclear.items() if rests_on[part]), None)


def obstacle(timeline: Timeline, task: Task) -> str | None:
    """Say why these records can give the task no label at all, and what would. None if they can."""
    provenance = timeline.records.provenance
    if provenance.is_registry:
        if task.at != "discharge" or task.events != ("death",) or task.reads_diagnoses:
            return NO_STAYS
        if not timeline.has_deaths_after_discharge:
            return "Nobody in this registry is known to have died. Check days and died under [registry]"
    elif (task.days or task.next_stay) and provenance.dates == "absent":
        return "These records have no dates, so the time from one stay to what follows is unknown. Add the dates"
    if "deaths" in provenance.lacks and task.counts_death:
        return "The mapping says that these records lack deaths. Add them"
    if "readmissions" in provenance.lacks and (task.counts_return or task.reads_diagnoses):
        return "The mapping says that these records lack readmissions. Add every stay of each patient"
    if "death" in task.events and not timeline.has_deaths_after_discharge:
        return f"{_NO_DEATHS}. Add them, as docs/reference/data.md describes"
    if (
        task.counts_death
        and timeline.finished.sum() >= _STAYS_WITH_A_DEATH
        and np.isnat(counted_death(timeline, task)).all()
    ):
        return f"Nobody dies in these {timeline.finished.sum():,} stays, so the deaths are missing. Add them"
    if refusal := _too_unclear(timeline, task):
        return f"{refusal}\n\nThen run again"
    if "death" in task.events and provenance.dates != "real":
        longest = np.fmax.reduce(timeline.death_follow_up) // DAY
        if longest < min(task.horizons, default=task.days or 0):
            start = "baseline" if provenance.is_registry else "discharge"
            return f"These records follow deaths for only {longest:,} days after {start}. Define a task with fewer days"
    if "unplanned-readmission" in task.events and not timeline.typed.any():
        return "These records do not say which admissions were planned. Add the admission types"
    if task.reads_diagnoses and not timeline.has_diagnoses.any():
        return "These records hold no diagnoses. Add them"
    return None


def window_end(timeline: Timeline, task: Task) -> np.ndarray:
    """Return when each stay's outcome stops counting. The window opens when a handed-over stay's last part ends."""
    end: np.ndarray = timeline.ended[timeline.last_part] + (task.days or 0) * DAY
    return end


def row_window_end(timeline: Timeline, task: Task, stay: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return when the outcomes of some predictions stop counting. At home, a window opens with its prediction."""
    return np.asarray(time + (task.days or 0) * DAY if task.at_home else window_end(timeline, task)[stay])


def stay_outputs(timeline: Timeline, task: Task, outputs: list[str]) -> sparse.csr_array:
    """Return what each stay is coded with, as [stays, outputs]."""
    coded = timeline.diagnoses @ output_matrix(task, outputs, timeline.records.codes)
    if not task.has_subtypes:
        return coded
    dense, vague = coded.toarray(), np.isin(outputs, ["4280", "4289"])
    # Such codes as I11.0 name no subtype, and are meant to stand beside one that does.
    dense[coded_with(timeline, task) & ~dense.any(axis=1), list(SUBTYPES).index("4289")] = 1
    if not task.paper:
        # ICD-9 coders add 428.0 beside a subtype and ICD-10 coders do not, so keeping it would teach the coding era.
        dense[np.ix_(dense[:, ~vague].any(axis=1), vague)] = 0
    return sparse.csr_array(dense)


def coded_with(timeline: Timeline, task: Task) -> np.ndarray:
    """Mark the stays that have a diagnosis which the task looks for."""
    if task.codes is None:
        return timeline.has_diagnoses if task.ranked else np.zeros(len(timeline), bool)
    return timeline.coded_with(task.codes)


def counted_returns(timeline: Timeline, task: Task) -> np.ndarray:
    """Mark the stays that make a positive if they lie in its window."""
    returns = {"readmission": ~timeline.continues, "unplanned-readmission": ~timeline.continues & timeline.unplanned}
    counting = [stays for event, stays in returns.items() if event in task.events]
    return np.asarray(np.any([coded_with(timeline, task), *counting], axis=0))


def counted_death(timeline: Timeline, task: Task) -> np.ndarray:
    """Return the time of each stay's patient's death, if it is of a kind that the task counts."""
    if "death" in task.events:
        return timeline.death
    return timeline.death_in_hospital if task.counts_death else np.full(len(timeline), "NaT", "datetime64[us]")


def last_contact(timeline: Timeline, task: Task) -> np.ndarray:
    """Return when each stay's patient was lost to follow-up, or FOREVER. Whoever died by then was not lost, and where
    death is the only outcome, nor was anyone whose death is known."""
    contact = timeline.followed_until[timeline.last_part]
    complete = timeline.death <= (FOREVER if task.events == ("death",) else contact + DAY)
    return np.where(complete, FOREVER, contact)


def _records_end(timeline: Timeline, task: Task) -> np.datetime64:
    return timeline.admissions_end if task.days and task.events != ("death",) else timeline.follow_up_end


def _time_to_event(timeline: Timeline, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Return the days from each stay's end to the outcome, a competing death or censoring, and which came first.

    Follow-up ends with the records, at the last contact, or just before anything that leaves the outcome in doubt."""
    last, start, instant = timeline.last_part, timeline.ended[timeline.last_part], np.timedelta64(1, "us")

    def whole(stays: np.ndarray) -> np.ndarray:
        return np.asarray((np.bincount(last, stays)[last] > 0) & ~timeline.continues)

    counts, unsure = counted_returns(timeline, task), timeline.died & ~timeline.end_recorded & task.counts_death
    if task.reads_diagnoses:
        counts, unsure = counts & timeline.finished, unsure | ~timeline.fully_coded | ~timeline.finished
    if "unplanned-readmission" in task.events:
        unsure |= ~timeline.continues & ~timeline.typed
    doubt = np.minimum(timeline.unclear_from, timeline.first_later(whole(unsure) & ~whole(counts))[last])
    censored = np.minimum(np.minimum(doubt - instant, last_contact(timeline, task)), _records_end(timeline, task))
    if "death" in task.events:
        censored = np.minimum(censored, start + timeline.death_follow_up)
    outcome = np.fmin(timeline.first_later(whole(counts))[last], counted_death(timeline, task))
    end = np.minimum(np.fmin(outcome, timeline.death), censored)  # NaT where deaths are not followed at all
    event = np.select([end == outcome, end == timeline.death], [OUTCOME, COMPETING], CENSORED).astype(np.int8)
    days = (end - start) / DAY
    return np.where((days > 0) | ((event != CENSORED) & (start <= censored)), days.clip(0), np.nan), event


def row_outcomes(timeline: Timeline, task: Task, times: PredictionTimes) -> Outcomes:
    """Return the outcomes with one entry a prediction. Those at home each have a window of their own."""
    if not (task.at_home and len(times.stay)):
        return outcomes_of(timeline, task).take(times.stay)
    morning, parts = np.arange(len(times.stay)) - np.searchsorted(times.stay, times.stay), []
    for number in range(morning.max() + 1):
        stay, opens = times.stay[morning == number], timeline.ended[timeline.last_part]
        opens[stay] = times.time[morning == number]
        parts.append(outcomes_of(timeline, task, opens).take(stay))
    joined = Outcomes(
        np.concatenate([part.positive for part in parts]),
        {rule: np.concatenate([part.known[rule] for part in parts]) for rule in parts[0].known},
        sparse.vstack([part.following for part in parts], "csr"),
        {name: np.concatenate([part.time_to_event[name] for part in parts]) for name in parts[0].time_to_event},
    )
    return joined.take(np.argsort(np.argsort(morning, kind="stable")))


def outcomes_of(timeline: Timeline, task: Task, opens: np.ndarray | None = None) -> Outcomes:
    """Return each stay's outcome, and the rules that decide whether it is known. `opens` has the start of each stay's
    window, if that is later than its end."""
    ended, days = timeline.ended[timeline.last_part], counted(task.days or 0, "day")
    starts = ended if opens is None else opens
    window_ends = starts + (task.days or 0) * DAY
    no_stays = sparse.csr_array((len(timeline), len(timeline)), dtype=np.float32)
    following = no_stays if task.within_stay else timeline.following(task.days, opens)
    counts_as_return, death = counted_returns(timeline, task), counted_death(timeline, task) <= window_ends
    returned = following @ counts_as_return > 0
    positive = returned | death

    def none_later(stays: np.ndarray) -> np.ndarray:
        return np.asarray(following @ stays == 0)

    known = {}
    if obstacle(timeline, task):
        known["The records hold this outcome"] = np.zeros(len(timeline), bool)
    if task.at == "discharge":
        known["Not handed over to another stay"] = timeline.last_part == np.arange(len(timeline))
    elif not timeline.end_recorded.all():
        known["The discharge is recorded"] = (timeline.end_recorded | timeline.died)[timeline.last_part]
    if task.horizons:
        observed, event = _time_to_event(timeline, task)
        known["Has some follow-up"] = ~np.isnan(observed)
        observed[~np.all(list(known.values()), axis=0)] = np.nan
        positive = (event == OUTCOME) & (observed <= task.horizons[-1])
        return Outcomes(positive, known, following, {"days_observed": observed, "event": event})
    if task.next_stay:
        known["Has a later, finished stay"] = (following.sum(axis=1) > 0) & none_later(~timeline.finished)
    else:
        followed_until = _records_end(timeline, task)
        known[f"Followed up for {days}" if task.days else "Outcome known"] = window_ends <= followed_until
    if "death" in task.events:
        known[f"Deaths are followed up for {days}"] = timeline.death_follow_up >= window_ends - ended
    # What is missing from a later stay leaves a negative in doubt, but not a positive that is already there.
    contact = last_contact(timeline, task)
    if loses_patients := task.days and contact.min() < FOREVER:
        known[f"{_NOT_LOST} within {days}"] = (window_ends <= contact) | (positive & task.binary)
    if task.reads_diagnoses:
        settled = none_later(~timeline.fully_coded) | (positive & task.binary)
        known["Later stays are coded"] = settled & none_later(~timeline.finished)
    if "unplanned-readmission" in task.events:
        known["Returns are of a known type"] = positive | none_later(~timeline.continues & ~timeline.typed)
    if task.counts_death and task.days and (untimed := timeline.died & ~timeline.end_recorded).any():
        known["A later death has its date"] = positive | none_later(untimed)
    if (doubt := timeline.unclear_from).min() < FOREVER:
        last = timeline.last_part
        if task.next_stay:
            clear = timeline.first_later(~timeline.continues)[last] < doubt
        else:
            happened = death | (returned & (timeline.first_later(counts_as_return)[last] < doubt))
            clear = (window_ends < doubt) | (happened & task.binary)
        clear &= starts < doubt
        known["Nothing unclear could change the outcome"] = clear | (doubt == FOREVER)
    if not (loses_patients and task.binary):
        return Outcomes(positive, known, following)
    settled_at = np.fmin(timeline.first_later(counts_as_return)[timeline.last_part], timeline.death)
    followed = (np.minimum(np.minimum(settled_at, contact), window_ends) - starts) / DAY
    days_followed = np.where(_known_unless_lost(known), followed.clip(0), np.nan)
    return Outcomes(positive, known, following, {"days_followed": days_followed})
