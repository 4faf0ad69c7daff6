"""The sections for a task with several horizons: curves by risk group, and scores that allow for censoring."""

from engine.analysis import survival
from engine.analysis.held_out import HeldOutPredictions
from engine.analysis.publication import WITHHELD
from engine.analysis.view import View
from engine.config.tasks import Task
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.figures.lines import axis, banded, line_chart
from engine.figures.theme import PALETTE
from engine.research.blocks import Block, Chart, Table, formatted
from engine.research.estimates import INTERVALS, ExtraColumns, count_or_suppressed, estimates_table
from engine.research.section import estimable
from engine.study.reader import Study, cached
from engine.wording import percentage, sentences

_CONCORDANCE = "Concordance is Harrell's C up to the horizon."


def estimator(task: Task) -> str:
    """The name of the estimate of how many had the outcome."""
    return "Kaplan-Meier" if task.causes == 1 else "Aalen-Johansen"


@cached
@estimable("Curves by risk group")
def curves_by_risk(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    task, points = study.task(view.task).task, survival.incidence_by_group(study, view)
    lines = [
        banded(str(name), curve, "day", "incidence", colour=colour, shape="linear" if study.masked else "hv")
        for (name, curve), colour in zip(points.groupby("group", sort=False), PALETTE, strict=False)
    ]
    x = axis(f"Days from {task.predicted_at}", limits=(0, 1.01 * task.horizons[-1])) | {"tickvals": [0, *task.horizons]}
    figure = line_chart(lines, x, axis("Cumulative incidence", ".0%") | {"rangemode": "tozero"}, 420)
    caption = sentences(
        f"{estimator(task)} estimates for held-out patients, grouped by their predicted risk at {task.days:,} days, "
        "with pointwise 95% bands.",
        "Death competes with the outcome, so the dead do not count as lost." if task.causes > 1 else "",
        f"Points are at least {MIN_GROUP_PATIENTS} events apart." if study.masked else "",
    )
    at_risk = survival.numbers_at_risk(study, view)
    note = sentences("Still followed, and free of any event.", WITHHELD if at_risk.isna().any(axis=None) else "")
    layout = formatted(dict.fromkeys(at_risk.columns[1:], count_or_suppressed))
    return [Chart("Curves by risk group", figure, caption), Table("Numbers at risk", at_risk, note, layout)]


@cached
def by_horizon(study: Study, view: View) -> list[Block]:
    beside: ExtraColumns = {"Events": ("events", count_or_suppressed), "Mean predicted risk": ("predicted", percentage)}
    caption = (
        f"The prevalence is the {estimator(study.task(view.task).task)} estimate. AUROC and the Brier score are "
        f"weighted by the inverse probability of censoring. {_CONCORDANCE} {INTERVALS}"
    )
    scores, metrics = survival.scores_by_horizon(study, view), ["prevalence", "auroc", "brier", "concordance"]
    return [estimates_table("Scores by horizon", scores, "horizon", metrics, caption, beside)]


@cached
@estimable("Concordance")
def concordance(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    reference = study.model(view.task, view.model).about.title
    caption = f"{_CONCORDANCE} Differences are from {reference}, on the same resamples of patients."
    scores = survival.concordance_by_model(study, view)
    return [estimates_table("Concordance", scores, "model", ["concordance", "difference"], caption)]
