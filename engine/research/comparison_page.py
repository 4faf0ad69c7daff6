"""Every model on the same patients: is the lead better than something simple?"""

import numpy as np
import pandas as pd

from engine.analysis.compared_models import (
    ComparedModels,
    compared_models,
    every_models_headline,
    scores_by_repeat,
    until_scores_change,
)
from engine.analysis.held_out import held_out, held_out_by_output
from engine.analysis.publication import WITHHELD
from engine.analysis.view import View
from engine.evaluation.estimate import estimate_table
from engine.evaluation.seeds import paired_difference
from engine.figures.categories import forest
from engine.figures.lines import axis
from engine.research.blend import WEIGHING, weights_in_words
from engine.research.blocks import Blank, Block, Chart, Table, Text, cautions
from engine.research.design import design_of
from engine.research.estimates import F1_NOTE, INTERVALS, METRICS, estimates_table, mean_and_sd, with_intervals
from engine.research.verdict import TIES, headline_name, verdict_text
from engine.study.reader import Study
from engine.wording import count, duration, percentage, rounded, sentences, written

UNKNOWN_TRAINING = (
    "HeartGraph cannot know what an outside model learnt from, or what it read. If it saw these patients, or anything "
    "after the prediction time, its figures are too good."
)
_F1S = {"Weighted F1": "weighted_f1", "w-F1 (oracle count)": "weighted_f1_oracle_count"}


def _size_cells(sizes: pd.DataFrame) -> pd.DataFrame:
    times = {"All members": sizes["Seconds"], "One member": sizes["Seconds"] / sizes["Members"]}
    cells = sizes.drop(columns="Seconds").assign(Parameters=sizes["Parameters"].map(count))
    return cells.assign(**{heading: seconds.map(duration) for heading, seconds in times.items()})


def _sizes(study: Study, task: str) -> Table:
    models = study.task(task).models.values()
    lines = [(model.about.title, model.parameters, len(model.seeds), model.seconds) for model in models]
    sizes = pd.DataFrame(lines, columns=["Model", "Parameters", "Members", "Seconds"]).astype({"Parameters": "Int64"})
    caption = (
        "Parameters are one member's: a network's weights, without the text model, or the leaves of trees. "
        "Times are as measured during training, when jobs may have shared the machine."
    )
    return Table("Size and training time", sizes, caption, _size_cells)


def _scores(study: Study, view: View, compared: ComparedModels) -> Table:
    entry, scores, notes, beside = study.task(view.task), compared.estimates(), [INTERVALS], {}
    if entry.task.ranked:
        for heading, metric in _F1S.items():
            values = {model.about.title: model.summary[metric].value for model in entry.models.values()}
            scores[metric], beside[heading] = scores["model"].map(values).astype(float), (metric, rounded)
        notes.append("The oracle count uses hindsight.")
    else:
        outputs = held_out_by_output(study, view)
        if len(outputs) > 1:
            notes.append("Scores are means over the estimable codes.")
        prevalence = float(np.mean([output.sample.prevalence for output in outputs if not output.sample.reason]))
        notes += [f"The prevalence, which is AUPRC's chance level, is {percentage(prevalence)}.", F1_NOTE]
    if compared.outside:
        notes.append(UNKNOWN_TRAINING)
    return estimates_table("Scores", scores, "model", compared.metrics, " ".join(notes), beside)


def _outside_findings(study: Study, task: str, compared: ComparedModels, model: str) -> list[Block]:
    """A finding on the outside scores against one of the study's models, if any can be compared."""
    findings = []
    for outside in (scores.title for scores in compared.outside):
        gap, score = compared.headline(outside, model), compared.headline(outside)
        if gap.low is None or gap.high is None:
            continue
        how = "better than" if gap.low > 0 else "worse than" if gap.high < 0 else "about as well as"
        difference = f"the difference in {headline_name(study.task(task).task)} is {written(gap, '+.3f')}"
        findings.append(f"{outside} does {how} {compared.titles[model]}: {difference}.")
        if compared.metrics[0] == "auroc" and score.high is not None and score.high < 0.5:
            findings.append("It ranks backwards: if its low numbers mean a high risk, add it again with a minus sign.")
    return [Text(sentences(*findings, UNKNOWN_TRAINING), "finding")] if findings else []


@until_scores_change
def one_task(study: Study, view: View) -> list[Block]:
    entry, compared = study.task(view.task), compared_models(study, view.task, view.part)
    metric, reference = compared.metrics[0], view.model or entry.lead
    headline, verdict = compared.headline(reference), verdict_text(study, view.task, reference, view.part)
    missing = [Text(verdict.missing_inputs, "note")] if verdict.missing_inputs else []
    if headline.reason or (study.masked and entry.task.binary and held_out(study, view).has_small_count):
        return [Blank("Scores", headline.reason or WITHHELD), *missing, _sizes(study, view.task)]
    name, models = METRICS[metric], list(compared.titles.values())
    scores = compared.estimates().query("metric == @metric")
    blocks: list[Block] = [
        *cautions([headline.caution, *compared.faults]),
        Text(verdict.evidence, "finding"),
        *missing,
        *_outside_findings(study, view.task, compared, reference),
        *([Text(sentences(said, WEIGHING), "note")] if (said := weights_in_words(study, view.task, reference)) else []),
        Chart(f"{name} by model", forest(models, scores, axis(name)), "Lines are 95% intervals.", half=True),
    ]
    tables: list[Block] = [_scores(study, view, compared)]
    if len(models) > 1:
        gaps, title = compared.estimates(minus=reference), f"Difference from {compared.titles[reference]}"
        figure = forest(models, gaps.query("metric == @metric"), axis(f"Difference in {name}"), reference=0)
        blocks.append(Chart(title, figure, "Right of the dotted line is better.", half=True))
        caption = f"Both models are scored on each resample of patients. {TIES}"
        if "brier" in compared.metrics:
            caption += " Lower is better for the Brier score and log loss."
        others = gaps[gaps["model"] != compared.titles[reference]]
        tables.append(estimates_table(title, others, "model", compared.metrics, caption, form="+.3f"))
    return [*blocks, *tables, _sizes(study, view.task)]


def _repeat_cells(scores: pd.DataFrame) -> pd.DataFrame:
    cells = scores.pivot_table("value", "model", "metric", aggfunc=mean_and_sd, sort=False)
    return cells.rename(columns=METRICS).rename_axis(index="Model", columns=None).reset_index()


@until_scores_change
def over_repeats(study: Study, view: View) -> list[Block]:
    """Every model over repeated runs, as papers report them: a mean, an SD, and paired differences run by run."""
    title, reference = "Mean (SD) over repeats", view.model or study.task(view.task).lead
    compared = compared_models(study, view.task, view.part)
    if reason := compared.headline(reference).reason:
        return [Blank(title, reason)]
    scores, reference = scores_by_repeat(study, view), compared.titles[reference]
    pooled = "Within a repeat, the test folds are pooled." if study.cross_validated else ""
    caption = sentences(pooled, "The CSV file has every repeat.", F1_NOTE if "f1" in compared.metrics else "")
    blocks: list[Block] = [Text(design_of(study).repeats), Table(title, scores, caption, _repeat_cells)]
    runs = {key: values.to_numpy() for key, values in scores.groupby(["model", "metric"], sort=False)["value"]}
    gaps = [
        ({"model": model, "metric": metric}, paired_difference(values, runs[reference, metric]))
        for (model, metric), values in runs.items()
        if model != reference
    ]
    if gaps:
        caption = (
            "Brackets hold paired 95% t intervals over the repeats. They allow for the luck of training alone, and "
            "narrow with more repeats. Whether a difference would hold for other patients is under Paired differences."
        )
        table, title = estimate_table(gaps, ["model", "metric"]), f"Difference from {reference} over repeats"
        blocks.append(estimates_table(title, table, "model", compared.metrics, caption, form="+.3f"))
    return blocks


def every_model(study: Study) -> Table:
    titles = {name: model.about.title for entry in study.tasks.values() for name, model in entry.models.items()}
    scores = every_models_headline(study)
    scores.insert(1, "metric", [headline_name(study.task(task).task) for task in scores["task"]])
    outside = scores.loc[scores["seconds"].isna(), "model"].tolist()

    def layout(frame: pd.DataFrame) -> pd.DataFrame:
        cells = pd.DataFrame({"Model": pd.Series(titles | {title: title for title in outside})})
        for task, lines in frame.groupby("task", sort=False):
            heading = f"{study.task(str(task)).task.title}: {lines['metric'].iloc[0]}"
            cells[heading] = pd.Series(with_intervals(lines), lines["model"])
        seconds = frame.dropna(subset="seconds").groupby("model")["seconds"].sum()
        cells["Training time, all tasks"] = seconds.map(duration)
        return cells.fillna("").reset_index(drop=True)

    empty = "A dash is not estimable, and an empty cell was not trained."
    caption = sentences(INTERVALS, empty, UNKNOWN_TRAINING if outside else "")
    return Table("Every model on every task", scores, caption, layout)


@until_scores_change
def every_task(study: Study, view: View) -> list[Block]:
    answers = [
        (entry.task.title, study.model(task).about.title, verdict_text(study, task).evidence)
        for task, entry in study.tasks_and_horizons.items()
    ]
    table = pd.DataFrame(answers, columns=["Task", "Lead", "Answer"])
    return [Table("Is the lead better than something simpler?", table, TIES), every_model(study)]
