"""Recognise a study's own patients among those to be scored. The stays that it had, or could have had, keep their
split and never pass for a validation. A stay that began after its data ended is new evidence."""

import numpy as np
import pandas as pd

from engine.cohort.splits import NEW
from engine.cohort.timeline import ENDLESS, FOREVER
from engine.study.reader import Study

_OLDEST = 90
_MOSTLY = 0.8
_A_STAY = ["subject_id", "hadm_id", "admit_time"]


def _people(stays: pd.DataFrame) -> pd.DataFrame:
    """Return the stays with the first and the last year in which each patient may have been born."""
    latest = stays["admit_time"].dt.year - stays["age"]
    earliest = (latest - 1).mask(stays["age"] >= _OLDEST, -np.inf)
    return stays[[*_A_STAY, "discharge_time", "followed_until", "sex"]].assign(earliest=earliest, latest=latest)


def _compared(given: pd.DataFrame, known: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    """Return pairs of stays, with whether sex and birth year are both `alike`, and whether either is `unlike`."""
    pairs = given.merge(known, on=on, suffixes=("", "_then"))
    known_both = pairs[["sex", "sex_then", "latest", "latest_then"]].notna()
    unlike = (pairs["sex"] != pairs["sex_then"]) & known_both["sex"] & known_both["sex_then"]
    unlike |= (pairs["earliest"] > pairs["latest_then"]) | (pairs["earliest_then"] > pairs["latest"])
    return pairs.assign(unlike=unlike, alike=known_both.all(axis=1) & ~unlike)


def _data_end(stays: pd.DataFrame, study: Study) -> np.ndarray:
    """Return [stays]: when the study's records of that patient end. Shifted dates have no end in common."""
    timeline = study.timeline
    if timeline.follow_up_end < ENDLESS:
        return np.full(len(stays), timeline.follow_up_end)
    seen = pd.Series(np.where(timeline.discharged < FOREVER, timeline.discharged, timeline.admitted))
    return seen.groupby(study.stays["subject_id"]).max().reindex(stays["subject_id"]).to_numpy("datetime64[us]")


def splits_of(stays: pd.DataFrame, study: Study) -> np.ndarray:
    """Return each stay's split in the study, or "new". Two hospitals may use the same ids, so an id is no evidence.

    A patient is the study's if they share a stay with it. So are they if their sex and birth year agree, but only
    where that is true of most shared ids, since among strangers a few agree by chance.
    """
    if not study.has_patients:
        return np.full(len(stays), NEW)
    rows = pd.concat([study.rows(task)[["stay", "split"]] for task in study.tasks]).drop_duplicates("stay")
    rows = rows[study.stays["subject_id"].isin(stays["subject_id"]).to_numpy()[rows["stay"]]]
    given, known = _people(stays), _people(study.stays.iloc[rows["stay"]]).assign(split=rows["split"].to_numpy())
    if study.manifest.provenance.is_registry:  # ids may be row numbers, and every baseline is the same stand-in
        same = _compared(given, known, [*_A_STAY, "followed_until"]).query("~unlike")
    else:
        undated = study.manifest.provenance.dates == "absent"  # stand-in admissions agree anywhere, and lengths do not
        same = _compared(given, known, _A_STAY + ["discharge_time"] * undated)
    by_id = _compared(given.drop_duplicates("subject_id"), known.drop_duplicates("subject_id"), ["subject_id"])
    by_id = by_id[by_id["alike"] | by_id["unlike"]]
    if by_id["alike"].mean() >= _MOSTLY and not study.manifest.provenance.synthetic:
        same = pd.concat([same, by_id[by_id["alike"]]])
    split = same.drop_duplicates("subject_id").set_index("subject_id")["split"]
    later = stays["admit_time"].to_numpy() > _data_end(stays, study)
    return np.where(later, NEW, split.reindex(given["subject_id"]).fillna(NEW).to_numpy(str))
