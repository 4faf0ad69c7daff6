"""Who is tested, when a date, a site, a file or a test fold decides it. No patient is ever on both sides.

A test fold is a share of the patients on whom a whole fit is judged. The folds of `folds.py` lie within one fit.
"""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from engine.cohort.folds import FOLDS
from engine.cohort.rows import Cohort, learning_rows, usable, with_steps
from engine.cohort.splits import NEW
from engine.cohort.timeline import Timeline
from engine.config.split_choices import MOST_FOLDS, FoldChoice
from engine.errors import DataError
from engine.wording import counted, day, listed

FEWEST_PATIENTS = FOLDS
NEVER_TESTED = -1


@dataclass(frozen=True)
class Split:
    of_stay: np.ndarray
    """[stays], and the same for all of a patient's."""
    rules: dict[str, np.ndarray] = field(default_factory=dict)
    """What a stay must pass to be learnt from or judged."""
    cut: np.datetime64 | None = None
    """Under a time split, the first moment that nothing is learnt from."""


def _patients_with(timeline: Timeline, stays: np.ndarray) -> np.ndarray:
    """Mark every stay of the patients who have a marked stay."""
    return np.asarray(np.bincount(timeline.patient, stays)[timeline.patient] > 0)


def by_time(timeline: Timeline, cut: np.datetime64) -> Split:
    """Split at a date: patients who came before it train. Testing them too would let a model recognise them, and
    keeping them from training because they came back would let the future choose the training patients."""
    dates, earlier, when = timeline.records.provenance.dates, timeline.admitted < cut, day(pd.Timestamp(cut))
    if dates != "real":
        raise DataError(
            f"A time split needs real dates, and in these records they are {dates}, so one patient's stays cannot be "
            "placed before another's. Use --split random, a file, or --folds."
        )
    known = _patients_with(timeline, earlier)
    if known.all() or not known.any():
        firsts = pd.Series(timeline.admitted).groupby(timeline.patient).min()
        raise DataError(
            f"No patient was first admitted {'on or after' if known.any() else 'before'} {when}. First admissions run "
            f"from {day(firsts.min())} to {day(firsts.max())}: split at a date between those."
        )
    rule = f"Admitted before {when}, or the patient is new since then"
    return Split(np.where(known, "train", "test"), {rule: earlier | ~known}, cut)


def _plain(names: pd.Series) -> pd.Series:
    return names.astype("str").str.replace(r"\s+", " ", regex=True).str.strip().str.casefold()


def _sites(timeline: Timeline) -> pd.Series:
    """Return each stay's site, with one spelling however it is spaced or capitalised."""
    if timeline.records.stays["site"].isna().all():
        raise DataError(
            "These records do not say at which site each stay was. Add a site column to the stays, as "
            "docs/reference/data.md describes, or use --folds with a number."
        )
    return _plain(timeline.records.stays["site"])


def testing(timeline: Timeline, stays: np.ndarray) -> Split:
    """Return a split that tests on some stays. Their patients never train, and their other stays are not judged."""
    tested = _patients_with(timeline, stays)
    return Split(np.where(tested, "test", "train"), {"Not a test patient's stay at another site": stays | ~tested})


def by_site(timeline: Timeline, name: str) -> Split:
    """Return a split that tests on one site."""
    sites, wanted = _sites(timeline), _plain(pd.Series([name])).iloc[0]
    if not (at_site := (sites == wanted).to_numpy()).any():
        spelt, commonest = timeline.records.stays["site"].groupby(sites).first(), sites.value_counts().index.tolist()
        near = [site for site in commonest if wanted in site] + difflib.get_close_matches(wanted, commonest, 5, 0.5)
        names = listed([f"“{spelt[site]}”" for site in list(dict.fromkeys(near or commonest))[:5]])
        raise DataError(
            f"No stay is at a site named “{name}”. The records have {counted(len(spelt), 'site')}. "
            f"The {'nearest in name' if near else 'largest'}: {names}."
        )
    return testing(timeline, at_site)


def by_file(timeline: Timeline, given: pd.Series, file: str) -> Split:
    """Return the split that a file gives. Patients whom it leaves out neither train nor test."""
    subjects = timeline.records.stays["subject_id"]
    if unknown := (~given.index.isin(subjects)).sum():
        raise DataError(
            f"{unknown:,} of the {counted(len(given), 'patient')} in {file} have no stay in the records. Remove them, "
            "or write their ids as the records do: a spreadsheet may have dropped leading zeros."
        )
    splits = given.reindex(subjects).fillna(NEW).to_numpy(str)
    return Split(splits, {"The patient is in the split file": splits != NEW})


def excluding(cohort: Cohort, timeline: Timeline, rules: dict[str, np.ndarray]) -> Cohort:
    """Mark the rows whose stays fail a split's rules, and count them."""
    if not rules:
        return cohort
    stay = cohort.rows["stay"].to_numpy()
    cohort = with_steps(cohort, timeline, {rule: passed[stay] for rule, passed in rules.items()})
    excluded = ~np.all(list(rules.values()), axis=0)[stay]
    return replace(cohort, rows=cohort.rows.assign(excluded=excluded))


def require_enough(cohort: Cohort, timeline: Timeline, fewest_tested: int, design: str, fix: str) -> None:
    """Refuse a split that leaves too little. Auxiliary rows count as training, once the population has any."""
    learning = learning_rows(cohort.rows, "train") if len(cohort.rows_in("train")) else np.zeros(0, int)
    train, test = cohort.rows.iloc[learning], cohort.rows.iloc[cohort.rows_in("test")]
    trained, tested = (len(np.unique(timeline.patient[rows["stay"]])) for rows in (train, test))
    if trained < FEWEST_PATIENTS or tested < fewest_tested:
        fewest = FEWEST_PATIENTS if trained < FEWEST_PATIENTS else fewest_tested
        raise DataError(
            f"{design} leaves too little for {cohort.task.name}: {counted(trained, 'patient')} to train on and "
            f"{tested:,} to test on, where at least {fewest} must {'train' if trained < FEWEST_PATIENTS else 'test'}. "
            f"{fix}"
        )
    if cohort.task.binary and train["label"].nunique() < 2:
        who = "every" if train["label"].any() else "no"
        raise DataError(f"{design} leaves too little for {cohort.task.name}: {who} training row has the outcome. {fix}")


def _too_many(count: int, have: int, what: str, fix: str) -> DataError:
    return DataError(f"{count:,} test folds cannot be made of {counted(have, what)} with an outcome. {fix}")


def _patient_folds(
    timeline: Timeline, cohorts: Sequence[Cohort], count: int, generator: np.random.Generator
) -> np.ndarray:
    """Return each stay's test fold, stratified by each task's outcome: unlike rates would lower every pooled score."""
    strata = np.zeros((len(cohorts), timeline.patient.max() + 1), int)
    for task_strata, cohort in zip(strata, cohorts, strict=True):
        rows = cohort.rows[usable(cohort.rows)]
        np.maximum.at(task_strata, timeline.patient[rows["stay"]], 1 + rows["label"].to_numpy(int))
    if count > (patients := int(strata.any(axis=0).sum())):
        raise _too_many(count, patients, "patient", "Give fewer --folds.")
    order = np.lexsort((generator.random(strata.shape[1]), *strata[::-1]))
    return np.asarray(np.argsort(order)[timeline.patient] % count)


def _site_folds(
    timeline: Timeline, cohorts: Sequence[Cohort], count: int | None, generator: np.random.Generator
) -> np.ndarray:
    """Return each stay's test fold. In a random order, each site joins the fold with the fewest rows so far."""
    site, names = pd.factorize(_sites(timeline), sort=True)
    site_of_row = site[np.concatenate([cohort.rows["stay"][usable(cohort.rows)] for cohort in cohorts])]
    sizes = np.bincount(site_of_row[site_of_row >= 0], minlength=len(names))
    used, fold = np.flatnonzero(sizes), np.full(len(names) + 1, NEVER_TESTED)  # the last is for stays without a site
    if (count or 2) > len(used):
        raise _too_many(count or 2, len(used), "site", "Use --folds sites, or with one site a number.")
    if count is None:
        if len(used) > MOST_FOLDS:
            raise DataError(
                f"{len(used):,} sites are more than the limit of {MOST_FOLDS:,} folds. Try --folds sites:10."
            )
        fold[used] = np.arange(len(used))
        return np.asarray(fold[site])
    loads = np.zeros(count, int)
    for next_site in generator.permutation(used):
        fold[next_site] = loads.argmin()
        loads[fold[next_site]] += sizes[next_site]
    return np.asarray(fold[site])


def assign_folds(
    timeline: Timeline, cohorts: Sequence[Cohort], choice: FoldChoice, seed: int, repeats: int
) -> np.ndarray:
    """Return each stay's test fold in each repeat, as [stays, repeats]."""
    generators = [np.random.default_rng([seed, repeat]) for repeat in range(repeats)]
    if choice.count and not choice.of_sites:
        folds = [_patient_folds(timeline, cohorts, choice.count, generator) for generator in generators]
    else:
        folds = [_site_folds(timeline, cohorts, choice.count, generator) for generator in generators]
    return np.column_stack(folds).astype(np.int16)
