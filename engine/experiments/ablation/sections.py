"""The section on one ablation."""

import numpy as np
import pandas as pd

from engine.experiments.ablation import figures
from engine.experiments.ablation.results import Ablation, Effect, Metric
from engine.experiments.sections import failures
from engine.research.blocks import Blank, Block, Chart, Table, Text
from engine.wording import NOTHING, rounded, written

METRICS: dict[Metric, str] = {"score": "Mean of AUROC and AUPRC", "auroc": "AUROC", "auprc": "AUPRC"}
_TABLES = {"Text vectors": ("encoder", "text"), "One part removed": ("without",)}
_CAPTIONS = {
    "Text vectors": "The full model has {text}. Word2Vec and the one-hot words are fitted on the descriptions alone.",
    "One part removed": "Without lab values, a network sees only which labs were measured. Without history, it sees "
    "the current stay as if it were the first.",
}


def _finding(effects: list[Effect]) -> Text:
    sized = [(effect.variant.title, effect.d) for effect in effects[1:]]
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


def mean_and_sd(effect: Effect) -> str:
    return f"{rounded(effect.mean)} ± {rounded(effect.sd)}".removesuffix(f" ± {NOTHING}")


def _runs(ablation: Ablation) -> Table:
    runs = ablation.table()
    names = {
        "Variant": [ablation.variants[number].title for number in runs["candidate"]],
        "Seed": [ablation.seeds[step] for step in runs["step"]],
    }
    data = pd.DataFrame(names).assign(AUROC=runs["auroc"], AUPRC=runs["auprc"], Epochs=runs["epochs"])
    return Table("Every run", data.assign(**data[["AUROC", "AUPRC"]].map(rounded)), data=data)


def _table(ablation: Ablation, title: str, metric: Metric) -> list[Block]:
    lines = [
        line
        for line in zip(*(ablation.effects(name) for name in ("auroc", "auprc", metric)), strict=True)
        if line[0].variant.group in ("reference", *_TABLES[title])
    ]
    if len(lines) == 1:
        return []
    shown = [
        [roc.variant.title, mean_and_sd(roc), mean_and_sd(prc), written(own.d, ".2f"), len(own.scores)]
        for roc, prc, own in lines
    ]
    data = pd.DataFrame(
        {"variant": own.variant.title, "auroc": roc.mean, "auroc_sd": roc.sd, "auprc": prc.mean, "auprc_sd": prc.sd}
        | {"d": own.d.value, "d_low": own.d.low, "d_high": own.d.high, "seeds": len(own.scores)}
        for roc, prc, own in lines
    )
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
    if any(effect.d.value is not None for effect in effects):
        caption = "The difference from the full model in standard deviations over seeds, with its 95% interval."
        blocks.append(Chart("Effect sizes", figures.effect_sizes(effects), caption, half=True))
    tables = [table for title in _TABLES for table in _table(ablation, title, metric)]
    return [*blocks, *tables, _runs(ablation), *failures(ablation)]
