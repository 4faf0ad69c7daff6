"""The section on one ablation."""

import numpy as np
import pandas as pd

from engine.experiments.ablation import figures
from engine.experiments.runs import Ablation, Effect, Metric
from engine.experiments.sections import failures
from engine.research.blocks import Blank, Block, Chart, Table, Text

METRICS: dict[Metric, str] = {"score": "Mean of AUROC and AUPRC", "auroc": "AUROC", "auprc": "AUPRC"}
_TABLES = {"Text vectors": ("encoder", "text"), "One part removed": ("without",)}
_CAPTIONS = {
    "Text vectors": "The full model has {text}. Word2Vec and the one-hot words are fitted on the descriptions alone.",
    "One part removed": "Without lab values, a network sees only which labs were measured. Without history, it sees "
    "the current stay as if it were the first.",
}


def _finding(effects: list[Effect]) -> Text:
    sized = [(effect.variant.title, effect.d) for effect in effects if effect.d]
    if not (bounds := [(title, d.low, d.high) for title, d in sized if d.low is not None and d.high is not None]):
        return Text(next((d.reason for _, d in sized if d.reason), "No variant has a score yet."), "caution")
    sides = {
        "Worse": [title for title, _, high in bounds if high < 0],
        "Better": [title for title, low, _ in bounds if low > 0],
    }
    found = [f"{side} than the full model: {'; '.join(titles)}." for side, titles in sides.items() if titles]
    if not found:
        return Text("No variant differs from the full model by more than the seeds differ from each other.", "finding")
    return Text(
        f"{' '.join(found)} That allows for the luck of the seed, but not for the choice of patients or for making "
        f"{len(bounds)} comparisons.",
        "finding",
    )


def _table(ablation: Ablation, title: str, metric: Metric) -> list[Block]:
    lines = [
        line
        for line in zip(*(ablation.effects(name) for name in ("auroc", "auprc", metric)), strict=True)
        if line[0].variant.group in ("reference", *_TABLES[title])
    ]
    if len(lines) == 1:
        return []
    shown = [[roc.variant.title, roc.summary, prc.summary, own.d_summary, len(own.scores)] for roc, prc, own in lines]
    runs = ablation.table().assign(
        variant=lambda runs: [ablation.variants[number].title for number in runs["candidate"]],
        seed=lambda runs: [ablation.seeds[step] for step in runs["step"]],
    )
    data = runs.loc[runs["variant"].isin([row[0] for row in shown]), ["variant", "seed", "auroc", "auprc", "epochs"]]
    model = ablation.setup.settings.get("text_model")
    caption = _CAPTIONS[title].format(text="no text" if model == "none" else model)
    columns = ["Variant", "AUROC", "AUPRC", "Cohen's d", "Seeds"]
    return [Table(title, pd.DataFrame(shown, columns=columns), f"Mean ± standard deviation. {caption}", data)]


def comparison(ablation: Ablation, metric: Metric = "score") -> list[Block]:
    effects = ablation.effects(metric)
    if not effects[0].scores:
        return [Blank("Scores", "The full model has no score, so there is nothing to compare."), *failures(ablation)]
    effects = [effect for effect in effects if effect.scores]
    noises = [run.noise for run in ablation.runs if run.noise and metric == "score"]
    noise = float(np.mean(noises)) if noises else None
    caption = "Filled points are means, and rings are seeds."
    if noise:
        caption += f" The band is the full model's standard error over patients, {noise:.3f} either way."
    blocks: list[Block] = [_finding(effects)]
    if ablation.finished and not any(run.noise for run in ablation.runs):
        few = f"The {ablation.setup.scored_on} have too few outcomes for these scores to say much."
        blocks.append(Text(few, "caution"))
    blocks.append(Chart("Scores", figures.scores(effects, METRICS[metric], noise), caption, half=True))
    if any(effect.d and effect.d.value is not None for effect in effects):
        caption = "The difference from the full model in standard deviations over seeds, with its 95% interval."
        blocks.append(Chart("Effect sizes", figures.effect_sizes(effects), caption, half=True))
    return [*blocks, *(table for title in _TABLES for table in _table(ablation, title, metric)), *failures(ablation)]
