"""The section on one ablation."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from engine.experiments.ablation import figures
from engine.experiments.ablation.effects import Ablation, Effect
from engine.experiments.runs import Metric
from engine.experiments.sections import failures
from engine.research.blocks import Blank, Block, Chart, Table, Text
from engine.wording import NOTHING, count, rounded, written

_TABLES = {"Text vectors": ("encoder", "text"), "One part removed": ("without",)}
_NOTES = {
    "word2vec": "Word2Vec is fitted on the descriptions alone.",
    "lab-values": "Without lab values, a model sees only which labs were measured.",
    "history": "Without history, it sees the current stay as if it were the first.",
    "masking": "Masking is the DRR paper's disease relationship reasoning module.",
}


def _finding(effects: list[Effect]) -> Text:
    sized = [(effect.variant.title, effect.gap) for effect in effects[1:]]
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


def _mean_and_sd(effect: Effect) -> str:
    return f"{rounded(effect.mean)} ± {rounded(effect.sd)}".removesuffix(f" ± {NOTHING}")


def _runs(ablation: Ablation) -> Table:
    runs, measures = ablation.table(), ablation.setup.measures
    names = {
        "Variant": [ablation.variants[number].title for number in runs["candidate"]],
        "Seed": [ablation.seeds[step] for step in runs["step"]],
    }
    data = pd.DataFrame(names | {name: runs[key] for key, name in measures.items()}).assign(Epochs=runs["epochs"])
    return Table("Every run", data.assign(**data[list(measures.values())].map(rounded)), data=data)


def variants_table(ablation: Ablation, metric: Metric = "score") -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each variant: as it is shown, and as numbers."""
    effects, measures = ablation.effects(metric), ablation.setup.measures
    shown: dict[str, list[Any]] = {"Variant": [effect.variant.title for effect in effects]}
    data: dict[str, list[Any]] = {"variant": shown["Variant"]}
    for key, name in measures.items():
        own = ablation.effects(key)
        shown[name] = list(map(_mean_and_sd, own))
        data |= {key: [effect.mean for effect in own], f"{key}_sd": [effect.sd for effect in own]}
    for name, stem, form, estimates in (
        ("Paired difference", "difference", "+.4f", [effect.gap for effect in effects]),
        ("Cohen's d", "d", ".2f", [effect.d for effect in effects]),
    ):
        shown[name] = [written(estimate, form) for estimate in estimates]
        for end, field in ("", "value"), ("_low", "low"), ("_high", "high"):
            data[stem + end] = [getattr(estimate, field) for estimate in estimates]
    if any(sizes := [effect.parameters for effect in effects]):
        shown["Parameters"], data["parameters"] = [count(size) if size else NOTHING for size in sizes], sizes
    shown["Seeds"] = data["seeds"] = [len(effect.scores) for effect in effects]
    return pd.DataFrame(shown), pd.DataFrame(data)


def _tables(ablation: Ablation, metric: Metric) -> Iterator[Table]:
    (shown, data), model = variants_table(ablation, metric), ablation.setup.settings.get("text_model")
    for title, groups in _TABLES.items():
        own = [variant.group in ("reference", *groups) for variant in ablation.variants]
        notes = [_NOTES.get(variant.name, "") for variant in compress(ablation.variants, own)]
        if sum(own) > 1:
            caption = (
                "Mean ± standard deviation over seeds. Differences are from the full model, with 95% intervals, "
                f"by this measure: {ablation.metrics[metric]}."
            )
            caption += f" The full model has {'no text' if model == 'none' else model}." * ("text" in groups)
            yield Table(title, shown[own], " ".join(filter(None, [caption, *notes])), data[own])


def comparison(ablation: Ablation, metric: Metric | None = None) -> list[Block]:
    usual = next(iter(ablation.metrics))
    metric = metric or usual
    effects = ablation.effects(metric)
    if not effects[0].scores:
        return [Blank("Scores", "The full model has no score, so there is nothing to compare."), *failures(ablation)]
    effects = [effect for effect in effects if effect.scores]
    noises = [run.noise for run in ablation.runs if run.noise and metric == usual]
    noise = float(np.mean(noises)) if noises else None
    caption = "Filled points are means, and rings are seeds."
    if noise:
        caption += f" The band is the full model's standard error over patients, {noise:.3f} either way."
    blocks: list[Block] = [_finding(effects)]
    if ablation.finished and not any(run.noise for run in ablation.runs):
        few = f"The {ablation.setup.scored_on} have too few outcomes for these scores to say much."
        blocks.append(Text(few, "caution"))
    blocks.append(Chart("Scores", figures.scores(effects, ablation.metrics[metric], noise), caption, half=True))
    if any(effect.d.value is not None for effect in effects):
        caption = "The difference from the full model in standard deviations over seeds, with its 95% interval."
        blocks.append(Chart("Effect sizes", figures.effect_sizes(effects), caption, half=True))
    return [*blocks, *_tables(ablation, metric), _runs(ablation), *failures(ablation)]
