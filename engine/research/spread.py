"""How far the figures move from one test fold, or one repeat, to the next."""

from engine.analysis import fit_scores
from engine.analysis.compared_models import compared_metrics
from engine.analysis.view import View
from engine.evaluation.estimate import estimates_in
from engine.figures.categories import forest
from engine.figures.lines import axis
from engine.research.blocks import Blank, Block, Chart, Text
from engine.research.design import design_of
from engine.research.estimates import INTERVALS, METRICS, count_or_suppressed, estimates_table
from engine.research.verdict import headline_name, verdict_text
from engine.study.reader import Study, cached
from engine.wording import counted, rounded, sentences, written

_SHOWN = ("auroc", "auprc", "observed_expected", "slope", "recall_10", "recall_20", "new_only_recall_10")
_MOST_DRAWN = 50


def _kind_of_fit(study: Study) -> str:
    return "test fold" if study.cross_validated else "repeat"


def spread_in_words(study: Study, task: str, model: str | None = None) -> str:
    """The mean, SD and range of a model's headline score over the fits. Empty if no two fits can be compared."""
    if not (study.pooled and study.has_patients):
        return ""
    values, entry = fit_scores.headline_by_fit(study, View(task, model)), study.task(task)
    if values.count() < 2:
        return ""
    among, metric = counted(len(values), _kind_of_fit(study)), headline_name(entry.task)
    if values.hasnans:
        among = f"{values.count():,} of the {among} that are large enough to judge alone"
    elif study.cross_validated and study.repeats > 1:
        among += f" of {study.repeats} repeats"
    if entry.task.has_subtypes:
        metric += f" on the {counted(len(fit_scores.shared_outputs(study, task)), 'subtype')} that each can estimate"
    spread = f"{rounded(values.mean())} (SD {rounded(values.std())}), from {rounded(values.min())}"
    return f"Over the {among}, mean {metric} is {spread} to {rounded(values.max())}."


@cached
def across_fits(study: Study, view: View) -> list[Block]:
    task, design, title = study.task(view.task).task, design_of(study), f"Scores by {_kind_of_fit(study)}"
    if reason := verdict_text(study, view.task, view.model).verdict.score.reason:
        return [Blank(title, reason)]
    metric, scores = compared_metrics(task)[0], fit_scores.scores_by_fit(study, view)
    method = Text(sentences(design.method, design.repeats), "note")
    if not (finding := spread_in_words(study, view.task, view.model)):
        advice = "Fewer, larger folds would show the spread, as with --folds 5 or --folds sites:5."
        return [Blank(title, f"The test folds are too small to be judged one by one. {advice}"), method]
    judged = scores[scores["metric"] == metric].dropna(subset="value")
    (pooled,) = estimates_in(fit_scores.pooled_headline(study, view))
    notes = ["Lines are 95% intervals.", f"The dotted line is these together: {written(pooled)}."]
    if task.has_subtypes:
        notes.append("It is on the same subtypes as they are, so it can differ from the headline score.")
    if study.cross_validated and metric == "auroc":
        notes.append("It also ranks one fold's patients against another's, whose risks come from other models.")
    if len(judged) > _MOST_DRAWN:
        notes.append(f"The first {_MOST_DRAWN} are drawn.")
    drawn, scores = judged.head(_MOST_DRAWN), scores[scores["fit"].isin(judged["fit"])]
    figure = forest(drawn["fit"].tolist(), drawn, axis(METRICS[metric]), pooled.value)
    beside = {name.capitalize(): (name, count_or_suppressed) for name in ("patients", "events") if name in scores}
    metrics = [name for name in _SHOWN if (scores["metric"] == name).any()]
    caption = f"{INTERVALS} Fits share most of their training patients, so their spread is no confidence interval."
    return [
        Text(finding, "finding"),
        Chart(f"{METRICS[metric]} by {_kind_of_fit(study)}", figure, " ".join(notes)),
        estimates_table(title, scores, "fit", metrics, caption, beside),
        method,
    ]
