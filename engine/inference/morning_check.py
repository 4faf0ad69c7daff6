"""The part of the check of new records that only a morning's list needs: whether the export is whole and up to date.

Each table is judged by its own history, and against a census: the previous list's, or else the study's. Patients are
compared with themselves, so an export may hold fewer of them than before, or begin later, and still pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from engine.cohort.active_predictions import RECENT_DAYS
from engine.cohort.timeline import DAY, FOREVER, Timeline
from engine.inference.census import EVENT_SORTS, Census, events_of, patient_keys, patients_at, rows_at, sorts_of
from engine.inference.gaps import BEYOND_CHANCE, UNLIKELY, Arrivals, missing_tail, silence
from engine.inference.mismatch import NOUNS, Anomaly
from engine.progress import console
from engine.schema import BILLED_KINDS
from engine.study.manifest import AsOf
from engine.study.reader import Study
from engine.wording import count, counted, day, moment

_ARRIVES_WITHIN = {"diagnosis": 45, "procedure": 45, "death": 14, "visit": 7}
"""The sorts of record that come after a discharge, and the days by which each may be late. All others are due daily."""
_LOST_ROWS, _LOST_PATIENTS = 0.1, 0.02
"""The shares that corrections, merged patients and cancelled admissions may explain."""
_LOST_IF_LIVING_ONLY = 0.1
"""In an export that holds no death, patients may also have gone because they died."""
_FEWEST_ROWS = 5
_STAYS_FOR_EVERY_SORT = 100
"""So many finished stays have some of every sort of record."""
_DEATHS_AT_HOME, _FEWEST_DEATHS = 0.05, 7
"""A low estimate of the share of former patients who have died, and the deaths that cannot all be absent by chance."""


@dataclass(frozen=True)
class MorningCheck:
    """Finds the anomalies in one morning's export, and takes its census."""

    study: Study
    export: Timeline
    """Every patient's stays. Its events cannot be read, since their file now holds only the listed patients'."""
    listed: Timeline
    """The patients on the list, with their events. Each anomaly marks these stays."""
    as_of: AsOf
    previous: Census | None
    """That of the list which this one would replace."""

    def anomalies(self) -> list[Anomaly]:
        """Return every anomaly in the export. A lasting one that the previous list was allowed is no mismatch."""
        accepted = self.previous.accepted if self.previous else []
        return [
            replace(anomaly, mismatch=None) if anomaly.lasting and anomaly.about in accepted else anomaly
            for anomaly in self.all_anomalies
        ]

    def census(self) -> Census:
        """Return what the next morning is compared with: the listed patients and the dead. A death that the export
        has lost is remembered for as long as its patient is listed."""
        rows = rows_at(self.listed, self.events, self.now)
        listed = self.patients.index.isin(rows.index)
        patients = self.patients.assign(dead=self.patients["dead"] | (self.no_longer_dead & listed))
        accepted = [anomaly.about for anomaly in self.all_anomalies if anomaly.mismatch]
        return Census(self.now, patients[patients["dead"] | listed].join(rows), accepted)

    @cached_property
    def all_anomalies(self) -> list[Anomaly]:
        anomalies = [*self.missing_tables(), *self.missing_deaths(), *self.unlinked_events()]
        if self.earlier:
            anomalies += [*self.vanished(self.earlier), *self.revived(), *self.lost_rows(self.earlier)]
        for sort in self.sorts:
            arrivals = self.arrivals(sort)
            anomalies += self.stopped(sort, arrivals)
            if sort != "stay":
                anomalies += self.cut_short(sort, arrivals)
        return anomalies

    @property
    def now(self) -> np.datetime64:
        return np.datetime64(self.as_of.time, "us")

    @cached_property
    def patients(self) -> pd.DataFrame:
        return patients_at(self.export, self.now)

    @cached_property
    def events(self) -> pd.DataFrame:
        return events_of(self.listed.records)

    @cached_property
    def sorts(self) -> list[str]:
        """The sorts of record that matter: stays, deaths, and the events that the study's models read."""
        read = sorts_of(self.study.vocabulary.codes)
        return ["stay", "death", *(sort for sort in EVENT_SORTS if sort in read)]

    @cached_property
    def earlier(self) -> Census | None:
        """The previous list's census. On a first morning it is the study's, if that holds this hospital's patients."""
        if self.previous or not self.study.has_patients:
            return self.previous
        trained, exported = (
            stays[["subject_id", "admit_time"]] for stays in (self.study.stays, self.export.records.stays)
        )
        shared_ids = exported["subject_id"][exported["subject_id"].isin(trained["subject_id"])].nunique()
        if exported.merge(trained)["subject_id"].nunique() <= shared_ids / 2:  # two hospitals may use the same ids
            return None
        time = min(np.datetime64(self.study.manifest.provenance.follow_up_end, "us"), self.now - DAY)
        return Census.take(self.study.timeline, time, self.listed.records.stays["subject_id"])

    @property
    def earlier_name(self) -> str:
        return f"the list of {moment(pd.Timestamp(self.previous.time))}" if self.previous else "the study"

    def table(self, sort: str) -> str:
        """Begin a sentence with the table that one sort of record came from, if the export has one."""
        table = self.export.records.tables.get(sort)
        return f"The table {table.name}" if table else "The export"

    def marking(self, keys: pd.Index | np.ndarray) -> np.ndarray:
        """Return [listed stays]: those of the patients with these keys."""
        return np.isin(self.key_of_stay, keys)

    @cached_property
    def key_of_stay(self) -> np.ndarray:
        return patient_keys(self.listed.records.stays["subject_id"])

    @property
    def everyone(self) -> np.ndarray:
        return np.ones(len(self.listed), bool)

    def missing_tables(self) -> Iterator[Anomaly]:
        exported = sorts_of(self.export.records.codes)
        for sort in EVENT_SORTS:
            if sort in self.sorts and sort not in exported and self.export.finished.sum() >= _STAYS_FOR_EVERY_SORT:
                cause = f"{self.table(sort)} gives no {NOUNS[sort]}, which the study's models read. Export them too."
                yield Anomaly(f"no {NOUNS[sort]}", self.everyone, cause, lasting=True)

    def missing_deaths(self) -> Iterator[Anomaly]:
        """Find an export in which nobody has died after discharge, though such deaths should be in it."""
        export, table = self.export, self.export.records.tables.get("death")
        left_alive = (export.remaining == 0) & export.finished & ~export.died
        has_own_table = table is not None and table.name.lower().startswith("death")
        study_had_them = any("death" in entry.task.events for entry in self.study.tasks.values()) or (
            self.study.has_patients and self.study.timeline.has_deaths_after_discharge
        )
        if export.dead[left_alive].any() or not (has_own_table or study_had_them):
            return
        former = (left_alive & (export.ended < self.now - 2 * RECENT_DAYS * DAY)).sum()
        expected = max(_DEATHS_AT_HOME * former, export.died.sum() / 2)
        cause = (
            f"{self.table('death')} gives no deaths after discharge among {counted(left_alive.sum(), 'patient')} who "
            "left alive, so the dead would be listed. Export the deaths too."
        )
        if expected > 1:
            mismatch = cause if expected >= _FEWEST_DEATHS else None
            yield Anomaly("no deaths after discharge", self.listed.finished, mismatch, lasting=not has_own_table)

    def unlinked_events(self) -> Iterator[Anomaly]:
        """Find events of stays that the export lacks, beyond all that the study set aside of the same table."""
        growth = len(self.export) / len(self.study.stays) if self.study.has_patients else 0
        findings = [finding for finding in self.study.manifest.provenance.findings if finding.set_aside]
        for table in self.export.records.tables.values():
            usual = growth * sum(finding.rows for finding in findings if finding.table == table.name)
            if table.unlinked - usual > max(_FEWEST_ROWS, _LOST_ROWS * table.rows):
                cause = (
                    f"{self.table('stay')} lacks the stays of {table.unlinked / table.rows:.0%} of the rows of "
                    f"{table.name}. Check that it is not cut short, and that both have the same ids."
                )
                yield Anomaly("rows without a stay", self.everyone, cause, lasting=True)

    def vanished(self, earlier: Census) -> Iterator[Anomaly]:
        """Find patients whose latest stay has gone, though it lies in the time that the export covers."""
        then, today = earlier.patients, self.patients.reindex(earlier.patients.index)
        gone = ~(today["last_seen"] >= then["last_admitted"] - DAY)
        due = ~then["dead"] & (then["last_admitted"] >= self.patients["first_admitted"].min())
        due &= then["last_seen"] > self.patients["last_seen"].min()
        if self.previous:
            due &= then["last_seen"] > min(earlier.time - DAY, self.now - (RECENT_DAYS - 2) * DAY)
        else:  # the export may be of some of the study's patients, such as one ward's
            exported = today["last_seen"].notna()
            cut_off = pd.Series(missing_tail(then["subject_id"][due], exported[due].to_numpy()), then.index[due])
            due &= exported | cut_off.reindex(then.index, fill_value=False)
        inpatient = then["last_seen"] == earlier.time
        few, share = (1, _LOST_PATIENTS) if self.patients["dead"].any() else (2, _LOST_IF_LIVING_ONLY)
        for group, who in (due & inpatient, "inpatients"), (due & ~inpatient, "discharged patients"):
            lost = (gone & group).sum()
            cause = (
                f"{self.table('stay')} has lost {count(lost)} of the {count(group.sum())} {who} of {self.earlier_name}"
            )
            if lost > max(few, share * group.sum()):
                yield Anomaly("stays missing", self.everyone, f"{cause}. Check that it is not cut short.")
            elif lost and self.previous:
                console.print(f"{cause}. That is few enough to be a correction.")

    @cached_property
    def no_longer_dead(self) -> pd.Series:
        """By key: whether an earlier census has the patient dead, and the export has no death and no later stay."""
        if not self.earlier:
            return pd.Series(False, self.patients.index)
        then = self.earlier.patients.query("dead").reindex(self.patients.index)
        return ~self.patients["dead"] & (self.patients["last_admitted"] <= then["last_seen"])

    def revived(self) -> Iterator[Anomaly]:
        """Find deaths that have gone. One may be a correction, and matters only if its patient would be listed."""
        revived = self.patients.index[self.no_longer_dead]
        stays, many = self.marking(revived), len(revived) > max(1, _LOST_PATIENTS * self.patients["dead"].sum())
        if many or stays.any():
            cause = (
                f"{self.table('death')} has lost {counted(len(revived), 'death')} that {self.earlier_name} knew of, so "
                "the dead would be listed. Export every death."
            )
            yield Anomaly("earlier recorded as dead", stays, cause, lasting=not many)

    def lost_rows(self, earlier: Census) -> Iterator[Anomaly]:
        """Find rows that the listed patients have lost, among those whose whole history the export still covers."""
        today = rows_at(self.listed, self.events, earlier.time)
        then = earlier.patients.reindex(today.index)
        covered = then["first_admitted"] >= self.events["known_time"].min() - DAY if len(self.events) else True
        covered &= then["first_admitted"] >= self.patients["first_admitted"].reindex(today.index) - DAY
        for sort in (sort for sort in self.sorts if sort != "death"):
            had = then[sort][covered]
            lost = (had - today[sort][covered]).clip(0)
            about = f"{NOUNS[sort]} missing"
            if lost.sum() > max(_FEWEST_ROWS, _LOST_ROWS * had.sum()) and (lost > 0).sum() > 1:
                cause = (
                    f"{self.table(sort)} has lost {count(lost.sum())} of the {count(had.sum())} {NOUNS[sort]} that "
                    f"{self.earlier_name} had for the listed patients. Check that it is not cut short."
                )
                yield Anomaly(about, self.everyone, cause)
            else:
                yield Anomaly(about, self.marking(had.index[lost > np.maximum(_FEWEST_ROWS, had / 2)]))

    def arrivals(self, sort: str) -> Arrivals:
        """Return when one sort of record came. The rows of the stays table are its discharges."""
        timeline = self.export if sort in ("stay", "death") else self.listed
        if sort == "stay":
            stay = np.flatnonzero(timeline.finished & timeline.end_recorded)
            time = timeline.ended[stay]
        elif sort == "death":
            stay = np.flatnonzero((timeline.remaining == 0) & ~timeline.died & ~np.isnat(timeline.death))
            time = timeline.death[stay]
        else:
            chosen = ((self.events["sort"] == sort) & (self.events["outside"] == (sort == "visit"))).to_numpy()
            stay, time = self.events["stay"].to_numpy()[chosen], self.events["known_time"].to_numpy()[chosen]
        if sort == "visit":  # it is kept with the stay that follows it, and belongs to the time at home before that
            before = stay - (time < timeline.admitted[stay])
            same_patient = (before >= 0) & (timeline.patient[before] == timeline.patient[stay])
            stay, time = before[same_patient], time[same_patient]
        if sort in _ARRIVES_WITHIN:
            readmitted = np.where(timeline.remaining > 0, np.roll(timeline.admitted, -1), FOREVER)
            began, ended = timeline.ended, np.fmin(readmitted, timeline.death)
        else:
            began, ended = np.where(timeline.end_recorded, timeline.admitted, FOREVER), timeline.ended
        return Arrivals(timeline, began, ended, stay, time)

    def stopped(self, sort: str, arrivals: Arrivals) -> Iterator[Anomaly]:
        """Find a table that ends before the rest of the export. How old the export is as a whole, `AsOf` says."""
        provenance = self.export.records.provenance
        if provenance.dates != "real" or (
            sort == "stay" and not self.export.finished[self.export.remaining == 0].any()
        ):
            return  # an export of inpatients alone has no recent discharge
        end = min(np.datetime64(provenance.follow_up_end, "us"), np.datetime64(self.as_of.exported, "us"))
        gap = silence(arrivals, end)
        noun, since = "discharges" if sort == "stay" else NOUNS[sort], end - gap.days * DAY
        about = f"{noun} out of date"
        stays = self.listed.finished if sort in ("death", "visit") else self.listed.ended > since
        if gap.evidence_despite_holidays > BEYOND_CHANCE and gap.days > _ARRIVES_WITHIN.get(sort, 0):
            cause = (
                f"{self.table(sort)} stops on about {day(pd.Timestamp(since))}. In the {counted(gap.days, 'day')} "
                f"since, it has {gap.share:.0%} of its usual {noun}. Export it again."
            )
            yield Anomaly(about, stays, cause, lasting=sort in _ARRIVES_WITHIN)
        elif gap.evidence > UNLIKELY and sort not in BILLED_KINDS:  # their rows already say "not yet coded"
            yield Anomaly(about, stays)

    def cut_short(self, sort: str, arrivals: Arrivals) -> Iterator[Anomaly]:
        """Find a table that has no row for the last patients in the order of ids, though they are due some."""
        patient = arrivals.timeline.patient
        due = np.flatnonzero(arrivals.began < self.now - (_ARRIVES_WITHIN.get(sort, 0) + 1) * DAY)
        due = due[np.diff(patient[due], prepend=-1) > 0]  # one stay for each patient
        ids = arrivals.timeline.records.stays["subject_id"].iloc[due]
        if (lost := missing_tail(ids, np.isin(patient[due], patient[arrivals.stay]))).any():
            cause = (
                f"{self.table(sort)} has no {NOUNS[sort]} for the last {lost.mean():.0%} of the patients in the order "
                "of their ids. Check that it is not cut short."
            )
            yield Anomaly(f"{NOUNS[sort]} cut short", self.marking(patient_keys(ids[lost])), cause, lasting=True)
