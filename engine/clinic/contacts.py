"""The contacts that patients have had since their discharge, and who has not been seen in time."""

import numpy as np
import pandas as pd

from engine.clinic.present import days_between
from engine.study.reader import Study

NO_CONTACT, NOT_KNOWN = "None", "Not known"
SEEN_WITHIN = (7, 14)
"""The days after discharge by which a patient is usually due to be seen."""
_VISIT = "context visit"
CALL = "Telephone call"
_MANNERS = {"telephone": CALL, "video": "Video visit", "home": "Home visit"}


def contacts_in(events: pd.DataFrame) -> pd.DataFrame:
    """Return the `stay`, `time` and `kind` of each visit, in order, among events that have their codes' columns."""
    visits = events[events["system"] == _VISIT].sort_values("known_time", kind="stable")
    kind = visits["text"].map(_MANNERS).fillna(visits["code"].str.capitalize() + " visit")
    return pd.DataFrame({"stay": visits["stay"], "time": visits["known_time"], "kind": kind.astype(str)})


def records_clinic_visits(study: Study) -> bool:
    """Return whether the export held any clinic visit. If not, the lack of one says nothing about a patient."""
    return bool(((study.codes["system"] == _VISIT) & (study.codes["code"] == "clinic")).any())


def contacts_since_discharge(study: Study, stay: np.ndarray) -> pd.DataFrame:
    """Return a row for each of these stays, which are their patients' last and have ended.

    It has when they were `discharged` and their `destination`; the time of the `last_contact` since, and its
    `contact_kind`; whether they have been `seen_since`, for which a telephone call is not enough; and
    `not_seen_within`, the longest of `SEEN_WITHIN` that passed before they were, or 0, or NaN if that is not known.
    """
    timeline, records, as_of = study.timeline, study.records, study.manifest.as_of
    discharged, now = timeline.ended[stay], timeline.follow_up_end
    is_visit = records.column("code_id").isin(np.flatnonzero(study.codes["system"] == _VISIT))
    events = records.scan(["stay", "code_id", "known_time", "text"], is_visit & records.column("stay").isin(stay))
    contacts = contacts_in(events.to_table().to_pandas().join(study.codes, on="code_id"))
    contacts = contacts[(contacts["time"] > timeline.ended[contacts["stay"]]) & (contacts["time"] <= now)]
    last = contacts.groupby("stay").last().reindex(stay)
    first_seen = contacts[contacts["kind"] != CALL].groupby("stay")["time"].first().reindex(stay)
    watched_until = pd.Timestamp(as_of.exported if as_of and as_of.stale else now)
    waited = days_between(discharged, first_seen.fillna(watched_until).to_numpy("datetime64[us]"))
    missed, known = (
        np.max([days * (waited > days) for days in SEEN_WITHIN], axis=0),
        records_clinic_visits(study),
    )
    columns = {
        "discharged": discharged,
        "destination": study.stays["destination"].iloc[stay].fillna("").array,
        "last_contact": last["time"].array,
        "contact_kind": last["kind"].fillna(NO_CONTACT if known else NOT_KNOWN).array,
        "seen_since": first_seen.notna().array,
        "not_seen_within": missed if known else np.full(len(stay), np.nan),
    }
    return pd.DataFrame(columns)
