"""Performance within groups of the held-out predictions."""

import numpy as np
import pandas as pd

from engine.evaluation.groups import subgroup_table
from engine.figures.categories import forest
from engine.figures.curves import axis
from engine.research.blocks import Blank, Block, Chart, Text
from engine.research.estimates import INTERVALS, cautions, estimates_table
from engine.research.groupings import BY_CODE, CODE_NOTE, GROUPINGS, Groups
from engine.research.judged import Judged, held_out
from engine.research.masking import WITHHELD, masked_groups
from engine.research.section import View
from engine.study.reader import Study, cached
from engine.wording import count, percentage, written

_FIRST_DAYS = {"Day 1": 1, "Day 2": 2, "Day 3": 3, "Days 4 to 5": 4, "Days 6 to 7": 6, "Days 8 to 14": 8, "Later": 15}


def _by_group(study: Study, judged: Judged, groups: Groups, by: str, caption: str) -> list[Block]:
    if not groups:
        return [Blank(f"Performance {by}", "No held-out prediction falls in any of these groups.")]
    found = masked_groups(
        study, subgroup_table(*judged.arrays, groups), "group", judged.labels, judged.patients, groups
    )
    predicted = found["group"].map({name: judged.scores.risk[mask].mean() for name, mask in groups.items()})
    found["predicted"] = predicted.where(found["rows"].notna())
    blocks = cautions([judged.sample.caution if not judged.sample.reason else None])
    scored = found[found["value"].notna().groupby(found["group"]).transform("any")]
    rates, aurocs = (scored[scored["metric"] == name] for name in ("prevalence", "auroc"))
    if names := rates["group"].tolist():
        overall = judged.summary["auroc"]
        whiskers = "Lines are 95% intervals." + f" {WITHHELD}" * bool(rates["value"].isna().any())
        observed = forest(names, rates, axis("Outcome rate", ".0%"), predicted=rates["predicted"])
        ranked = forest(names, aurocs, axis("AUROC"), overall.value)
        blocks += [
            Chart(f"Observed and predicted {by}", observed, whiskers, half=True),
            Chart(f"AUROC {by}", ranked, f"The dotted line is everybody's: {written(overall)}.", half=True),
        ]
    beside = {
        "Patients": found["patients"].map(count),
        "Predictions": found["rows"].map(count),
        "Events": found["events"].map(count),
        "Mean predicted risk": found["predicted"].map(percentage),
    }
    metrics = ["prevalence", "observed_expected", "slope", "auroc"]
    return [*blocks, estimates_table(f"Performance {by}", found, "group", metrics, caption, beside)]


@cached
def subgroups(study: Study, view: View) -> list[Block]:
    judged = held_out(study, view)
    groups = GROUPINGS[view.grouping](study, judged.rows["stay"].to_numpy())
    caption = f"{CODE_NOTE} {INTERVALS}" if view.grouping == BY_CODE else INTERVALS
    return _by_group(study, judged, groups, f"by {view.grouping.lower()}", caption)


@cached
def by_day_of_stay(study: Study, view: View) -> list[Block]:
    judged = held_out(study, view)
    waited = judged.rows["prediction_time"].to_numpy() - study.stays["admit_time"].to_numpy()[judged.rows["stay"]]
    span = np.digitize(waited // pd.Timedelta(days=1) + 1, list(_FIRST_DAYS.values())) - 1
    groups = {name: span == place for place, name in enumerate(_FIRST_DAYS) if (span == place).any()}
    note = (
        "Day 1 is a stay's first morning. Later days hold only those still in hospital, so a change from day to day "
        "is a change of patients as well as of what is known about them."
    )
    return [Text(note), *_by_group(study, judged, groups, "by day of stay", INTERVALS)]
