"""Performance within groups of the held-out predictions."""

from dataclasses import replace

from engine.analysis import performance
from engine.analysis.groupings import BY_CODE
from engine.analysis.held_out import held_out
from engine.analysis.publication import WITHHELD
from engine.analysis.view import View
from engine.figures.categories import forest
from engine.figures.lines import axis
from engine.research.blocks import Blank, Block, Chart, Text, cautions
from engine.research.estimates import CODE_NOTE, INTERVALS, ExtraColumns, estimates_table
from engine.study.reader import Study, cached
from engine.wording import count, percentage, sentences, written


@cached
def subgroups(study: Study, view: View) -> list[Block]:
    by, sample = f"by {view.grouping.lower()}", held_out(study, view).sample
    scores = performance.scores_by_group(study, view)
    if scores.empty:
        return [Blank(f"Performance {by}", "No held-out prediction falls in any of these groups.")]
    blocks = [] if sample.reason else cautions([sample.caution])
    scored = scores[scores["value"].notna().groupby(scores["group"]).transform("any")]
    rates, aurocs = (scored[scored["metric"] == metric] for metric in ("prevalence", "auroc"))
    if names := rates["group"].tolist():
        overall = performance.summary(study, view)["auroc"]
        whiskers = sentences("Lines are 95% intervals.", WITHHELD if rates["value"].hasnans else "")
        observed = forest(names, rates, axis("Outcome rate", ".0%"), predicted=rates["predicted"])
        ranked = forest(names, aurocs, axis("AUROC"), overall.value)
        blocks += [
            Chart(f"Observed and predicted {by}", observed, whiskers, half=True),
            Chart(f"AUROC {by}", ranked, f"The dotted line is everybody's: {written(overall)}.", half=True),
        ]
    beside: ExtraColumns = {
        "Patients": ("patients", count),
        "Predictions": ("rows", count),
        "Events": ("events", count),
        "Mean predicted risk": ("predicted", percentage),
    }
    caption = f"{CODE_NOTE} {INTERVALS}" if view.grouping == BY_CODE else INTERVALS
    metrics = ["prevalence", "observed_expected", "slope", "auroc"]
    return [*blocks, estimates_table(f"Performance {by}", scores, "group", metrics, caption, beside)]


def by_day_of_stay(study: Study, view: View) -> list[Block]:
    note = (
        "Day 1 is a stay's first morning. Later days hold only those still in hospital, so a change from day to day "
        "is a change of patients as well as of what is known about them."
    )
    return [Text(note), *subgroups(study, replace(view, grouping=performance.BY_DAY))]
