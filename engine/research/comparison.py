"""Every model on the same patients: is the network better than something simple?"""

from dataclasses import replace

import numpy as np
import pandas as pd

from engine.config import ModelName
from engine.evaluation.comparison import Comparison
from engine.evaluation.estimate import estimate_table
from engine.figures.categories import forest
from engine.figures.curves import axis
from engine.research.blocks import Blank, Block, Chart, Table, Text
from engine.research.estimates import INTERVALS, METRICS, MODELS, NETWORKS, cautions, estimates_table
from engine.research.judged import held_out, held_out_part, patients_of
from engine.research.section import Part, Section, View, any_task
from engine.study.reader import Study, remembered
from engine.wording import duration, rounded, written

_RECALLS = ("recall_10", "recall_20", "new_only_recall_10")


@remembered
def compared(study: Study, task: str, part: Part) -> Comparison:
    """Its first metric is the task's headline."""
    entry, rows = study.task(task), held_out_part(study, task, part)
    patients = patients_of(study, task, rows)
    if entry.task.outputs == "codes":
        recalls = {str(model): study.recalls(task, model).set_index("row").reindex(rows) for model in entry.models}
        return Comparison.of_means(recalls, patients, _RECALLS)
    outputs = range(len(entry.outputs))
    each = {model: [held_out(study, View(task, model, output, part)) for output in outputs] for model in entry.models}
    risks = {str(model): np.column_stack([one.scores.risk for one in judged]) for model, judged in each.items()}
    return Comparison.of_risks(np.column_stack([one.labels for one in each[entry.lead]]), risks, patients)


def headline(study: Study, task: str) -> str:
    return {"binary": "AUROC", "subtypes": "macro AUROC", "codes": "recall at 10"}[study.task(task).task.outputs]


def verdict(study: Study, task: str, part: Part = "All patients") -> str:
    """The first network against the simple models. A tie is a paired interval that holds 0."""
    found, models = compared(study, task, part), list(study.task(task).models)
    networks, simple = ([model for model in models if (model in NETWORKS) == kind] for kind in (True, False))
    if not networks or not simple:
        return f"This task has no {'simple model' if networks else 'network'} to compare with."
    network, metric = networks[0], found.metrics[0]
    gaps = {model: found.scores(model, minus=network)[metric] for model in simple}
    known = [model for model in simple if gaps[model].value is not None]
    if not known:
        return f"The models cannot be compared. {gaps[simple[0]].reason}"
    winners = [model for model in known if (gaps[model].low or 0) > 0]
    ties = [model for model in known if (gaps[model].high or 0) >= 0]
    rival = max(winners or ties or known, key=lambda model: gaps[model].value or 0)
    gap = f"The simple model's {headline(study, task)} differs by {written(gaps[rival], '+.3f')}."
    if winners:
        return f"A simple model wins: {MODELS[rival]} beats {MODELS[network]}. {gap}"
    if ties:
        return f"A simple model ties: these patients cannot tell {MODELS[rival]} from {MODELS[network]}. {gap}"
    won = f"{MODELS[network]} beats every simple model on {headline(study, task)}."
    return f"{won} The nearest is {MODELS[rival]}. {gap}"


def _estimates(found: Comparison, models: list[ModelName], minus: ModelName | None = None) -> pd.DataFrame:
    rows = [
        ({"model": MODELS[model], "metric": metric}, estimate)
        for model in models
        for metric, estimate in found.scores(model, minus).items()
    ]
    return estimate_table(rows, ["model", "metric"])


def _training(study: Study, task: str) -> Table:
    entry = study.task(task)
    lines = [(MODELS[name], len(model.seeds), model.seconds) for name, model in entry.models.items()]
    data = pd.DataFrame(lines, columns=["Model", "Members", "Seconds"])
    shown = data.drop(columns="Seconds").assign(
        **{
            "All members": data["Seconds"].map(duration),
            "One member": (data["Seconds"] / data["Members"]).map(duration),
        }
    )
    return Table("Training time", shown, "As measured during training, when jobs may have shared the machine.", data)


def _scores(study: Study, view: View, found: Comparison) -> Table:
    entry = study.task(view.task)
    scores = _estimates(found, list(entry.models))
    beside, caption = {}, INTERVALS
    if entry.task.outputs == "codes":
        for name, metric in ("Weighted F1", "weighted_f1"), ("w-F1 (oracle count)", "weighted_f1_oracle_count"):
            values = {MODELS[model]: one.summary[metric].value for model, one in entry.models.items()}
            scores[metric] = scores["model"].map(values).astype(float)
            beside[name] = scores[metric].map(rounded)
        caption += " The oracle count uses hindsight."
    else:
        each = [held_out(study, replace(view, output=output)) for output in range(len(entry.outputs))]
        rate = np.mean([one.labels.mean() for one in each if not one.sample.reason])
        caption += " Scores are means over the estimable codes." * (len(each) > 1)
        caption += f" The prevalence, which is AUPRC's chance level, is {rate:.1%}."
    return estimates_table("Scores", scores, "model", found.metrics, caption, beside)


@remembered
def one_task(study: Study, view: View) -> list[Block]:
    entry, found = study.task(view.task), compared(study, view.task, view.part)
    if found.reason:
        return [Blank("Scores", found.reason), _training(study, view.task)]
    metric, reference = found.metrics[0], view.model or entry.lead
    scores = _estimates(found, list(entry.models)).query("metric == @metric")
    name = METRICS[metric]
    blocks: list[Block] = [
        *cautions([found.caution]),
        Text(verdict(study, view.task, view.part), "finding"),
        Chart(f"{name} by model", forest(scores["model"].tolist(), scores, axis(name)), half=True),
    ]
    tables: list[Block] = [_scores(study, view, found)]
    if others := [model for model in entry.models if model != reference]:
        gaps, title = _estimates(found, others, minus=reference), f"Difference from {MODELS[reference]}"
        own = gaps.query("metric == @metric")
        figure = forest(own["model"].tolist(), own, axis(f"{name} minus {MODELS[reference]}'s"), reference=0)
        blocks.append(Chart(title, figure, "Right of the dotted line is better.", half=True))
        caption = "Paired 95% intervals: both models are scored on each resample of patients."
        caption += " Lower is better for the Brier score and log loss." * ("brier" in found.metrics)
        tables.append(estimates_table(title, gaps, "model", found.metrics, caption, form="+.3f"))
    return [*blocks, *tables, _training(study, view.task)]


@remembered
def every_task(study: Study, view: View) -> list[Block]:
    models = [model for model in MODELS if any(model in entry.models for entry in study.tasks.values())]
    shown, rows = {"Model": [MODELS[model] for model in models]}, []
    for task, entry in study.tasks.items():
        found = compared(study, task, "All patients")
        own = {model: found.scores(model)[found.metrics[0]] for model in entry.models}
        shown[f"{entry.task.title}: {headline(study, task)}"] = [written(own[m]) if m in own else "" for m in models]
        about = {"task": task, "metric": headline(study, task)}
        rows += [({**about, "model": m, "seconds": entry.models[m].seconds}, one) for m, one in own.items()]
    data = estimate_table(rows, ["task", "metric", "model", "seconds"])
    shown["Training time, all tasks"] = [duration(data.loc[data["model"] == m, "seconds"].sum()) for m in models]
    verdicts = [(entry.task.title, verdict(study, task)) for task, entry in study.tasks.items()]
    caption = "A tie means that the paired 95% interval holds 0. It is not proof that two models are equally good."
    notes = f"{INTERVALS} A dash is not estimable, and an empty cell was not trained."
    return [
        Table(
            "Is the network better than something simple?", pd.DataFrame(verdicts, columns=["Task", "Answer"]), caption
        ),
        Table("Every model on every task", pd.DataFrame(shown), notes, data),
    ]


SECTIONS = [
    Section("Paired differences", one_task, ("task", "reference", "part"), any_task),
    Section("Every task", every_task, (), any_task),
]
