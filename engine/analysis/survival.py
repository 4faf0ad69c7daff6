"""A task with several horizons, judged on all the held-out patients who were followed, censored or not."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from engine.analysis.held_out import held_out, patients_of
from engine.analysis.performance import summary
from engine.analysis.publication import withhold
from engine.analysis.stored_tables import stored
from engine.analysis.view import View
from engine.cohort.hazards import CENSORED, OUTCOME
from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Curve, Estimate, by_metric, estimate_table
from engine.evaluation.masking import is_small, pooled
from engine.evaluation.reliability import reliability_bins
from engine.evaluation.sample import Patients, Statistic, band, interval, mean_of
from engine.evaluation.summary import risk_bins
from engine.evaluation.time_to_event import concordance, incidence, incidence_by_bin, whole_days
from engine.study.reader import Study

_GROUP_NAMES = {1: ["All"], 2: ["Lower half", "Upper half"], 3: ["Lowest third", "Middle third", "Highest third"]}
_MOST_POINTS = 366


@dataclass(frozen=True)
class Followed:
    """Arrays with one entry for each followed, held-out row."""

    days: np.ndarray
    event: np.ndarray
    risks: np.ndarray
    """[rows, repeats], at the view's horizon."""
    patients: Patients
    horizon: int

    def pooled(self, bins: np.ndarray) -> np.ndarray:
        """The bins, joined until each has enough patients with the outcome, and enough who are known to lack it."""
        known = (self.event != CENSORED) | (self.days >= self.horizon)
        happened = (self.event == OUTCOME) & (self.days <= self.horizon)
        return pooled(bins[known], happened[known], self.patients[known]).take(bins, mode="clip")


def followed(study: Study, view: View) -> Followed:
    rows = study.followed_rows(view.task)
    table = study.rows(view.task).iloc[rows]
    risks = [study.tested_scores(view.task, view.model, 0, repeat).risk[rows] for repeat in range(study.repeats)]
    return Followed(
        table["days_observed"].to_numpy(float),
        table["event"].to_numpy(np.intp),
        np.column_stack(risks),
        Patients(patients_of(study, view.task, rows), np.ones(len(rows))),
        study.task(view.task).task.days or 0,
    )


def reliability_against_incidence(study: Study, view: View) -> Curve:
    """As `binned_reliability`, with each bin's own Aalen-Johansen estimate."""
    rows = followed(study, view)
    bins = reliability_bins(rows.risks[:, 0])
    bins = rows.pooled(bins) if study.masked else bins
    points = incidence_by_bin(rows.days, rows.event, rows.risks[:, 0], rows.patients, bins, rows.horizon)
    return Curve(points) if len(points) else Curve(reason="Not estimable: no bin has enough patients followed so long.")


def _concordance(rows: Followed) -> Statistic:
    return mean_of([concordance(rows.days, rows.event, risks, rows.horizon) for risks in rows.risks.T])


@stored("model")
def concordance_estimate(study: Study, view: View) -> pd.DataFrame:
    sample, rows = held_out(study, view).sample, followed(study, view)
    estimate = Estimate(reason=sample.reason)
    if not sample.reason:
        estimate = interval(rows.patients.resample(_concordance(rows))[0], sample.caution)
    return estimate_table([({"metric": "concordance"}, estimate)], ["metric"])


@stored("model")
def concordance_by_model(study: Study, view: View) -> pd.DataFrame:
    """An estimate table by `model`, as its title, and `metric`: its concordance, and that less the view's model's."""
    models, caution = study.task(view.task).models, held_out(study, view).sample.caution
    statistics = [_concordance(followed(study, replace(view, model=model))) for model in models]
    draws = dict(zip(models, followed(study, view).patients.resample(*statistics), strict=True))
    rows = [
        ({"model": models[model].about.title, "metric": metric}, interval(values, caution))
        for model, of_model in draws.items()
        for metric, values in [("concordance", of_model), ("difference", of_model - draws[str(view.model)])]
    ]
    return estimate_table(rows, ["model", "metric"])


def scores_by_horizon(study: Study, view: View) -> pd.DataFrame:
    """An estimate table by `horizon` and `metric`, with the `events` so far and the mean `predicted` risk."""
    rows, withheld, shown_events = [], [], 0
    for days, name in study.horizons(view.task).items():
        at_horizon = replace(view, task=name)
        sample = held_out(study, at_horizon).sample
        about = {"horizon": f"{days:,} days", "events": sample.events}
        about["predicted"] = followed(study, at_horizon).risks.mean() if len(sample.labels) else np.nan
        scores = summary(study, at_horizon) | by_metric(concordance_estimate(study, at_horizon))
        rows += [(about | {"metric": metric}, estimate) for metric, estimate in scores.items()]
        if study.masked and (held_out(study, at_horizon).has_small_count or is_small(sample.events - shown_events)):
            withheld.append(str(about["horizon"]))
        else:
            shown_events = sample.events
    return withhold(estimate_table(rows, ["horizon", "events", "predicted", "metric"]), "horizon", withheld)


def risk_groups(study: Study, rows: Followed) -> dict[str, np.ndarray]:
    """Masks of the thirds by risk. Where those would be too small to show, there are fewer groups."""
    for count in (3, 2):
        bins = risk_bins(rows.risks[:, 0], count)
        sizes = [rows.patients.among(bins == place) for place in range(count)]
        if min(sizes) >= MIN_GROUP_PATIENTS and not (study.masked and (rows.pooled(bins) != bins).any()):
            return {name: bins == place for place, name in enumerate(_GROUP_NAMES[count])}
    return {_GROUP_NAMES[1][0]: np.ones(len(rows.days), bool)}


def _safe_days(rows: Followed, inside: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Day 0, and each day by which enough further patients have had the outcome for the curve's step to be shown."""
    cases = inside & (rows.event == OUTCOME)
    first_days = pd.Series(whole_days(rows.days, rows.event)[cases]).groupby(rows.patients.index[cases]).min()
    return np.asarray(days[_far_apart(np.searchsorted(np.sort(first_days), days, "right"))])


def _far_apart(counts: np.ndarray) -> np.ndarray:
    """Mark the first count, and each that differs from the last marked one by no small number."""
    marked, last = np.zeros(len(counts), bool), counts[0]
    for place, count in enumerate(counts):
        if not (is_small(count - last) or is_small(count)):
            marked[place], last = True, count
    return marked


def incidence_by_group(study: Study, view: View) -> pd.DataFrame:
    """The cumulative `incidence`, with `low` and `high`, by `group` and `day`, up to the longest horizon."""
    rows, longest, curves = followed(study, view), max(study.horizons(view.task)), []
    grid = np.unique(np.linspace(0, longest, _MOST_POINTS).round().astype(np.intp))
    for name, inside in risk_groups(study, rows).items():
        days = _safe_days(rows, inside, grid) if study.masked else grid
        (draws,) = rows.patients[inside].resample(incidence(rows.days[inside], rows.event[inside], days))
        value, low, high = band(draws)
        curves.append(pd.DataFrame({"group": name, "day": days, "incidence": value, "low": low, "high": high}))
    return pd.concat(curves, ignore_index=True).dropna()


def numbers_at_risk(study: Study, view: View) -> pd.DataFrame:
    """A line for each `Risk group`: how many are still followed and free of any event, on day 0 and at each horizon."""
    rows, days, lines = followed(study, view), np.array([0, *study.horizons(view.task)]), {}
    for name, inside in risk_groups(study, rows).items():
        ends, censored = rows.days[inside, None], rows.event[inside, None] == CENSORED
        counts = np.where(censored, ends >= days, ends > days).sum(axis=0)
        lines[name] = np.where(_far_apart(counts), counts, np.nan) if study.masked else counts
    table = pd.DataFrame.from_dict(lines, "index", columns=[f"Day {day:,}" for day in days]).astype("Int64")
    return table.reset_index(names="Risk group")
