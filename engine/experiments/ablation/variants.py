"""The full model, and variants that each lack or replace one thing."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from engine.config import AblationSettings, Settings
from engine.errors import SettingsError
from engine.experiments.ablation import removal, words
from engine.experiments.ablation.results import Variant
from engine.experiments.fitting import Fit, run_fit
from engine.experiments.runs import Run
from engine.graph.phkg import Examples
from engine.graph.text import encode
from engine.graph.text_model import NO_TEXT

_TITLES = {
    "word2vec": "Word2Vec",
    "one-hot": "One-hot words",
    "none": "No text",
    "time-gap": "Without the time gap",
    "lab-values": "Without lab values",
    "course": "Without the course of a stay",
    "history": "Without history",
    "outside": "Without the record between stays",
    "medication": "Without medications",
    "lab": "Without labs",
    "vital": "Without vital signs",
    "procedure": "Without procedures",
    "diagnosis": "Without diagnoses",
    "context": "Without context",
}
_SWITCHES = {"time-gap": "time_gap", "lab-values": "lab_values", "course": "course"}


def variants_of(ablation: AblationSettings, settings: Settings) -> list[Variant]:
    """The full model first. A variant that would be the full model again is left out."""
    names = [Path(model).resolve().name if Path(model).is_dir() else model for model in ablation.encoders]
    text = [name for name in dict.fromkeys(ablation.text) if (name, settings.text_model) != (NO_TEXT, NO_TEXT)]
    courses = settings.reads_courses
    read = {"time-gap": settings.seqgnn.time_gap, "course": courses and settings.seqgnn.course, "vital": courses}
    read["outside"] = settings.reads_outside
    parts = [part for part in dict.fromkeys(ablation.without) if read.get(part, True)]
    return [
        Variant(group="reference", name="full", title="Full model"),
        *(Variant(group="encoder", name=name, title=name) for name in names),
        *(Variant(group="text", name=name, title=_TITLES[name]) for name in text),
        *(Variant(group="without", name=part, title=_TITLES[part]) for part in parts),
    ]


def _encoded(model: str, descriptions: list[str]) -> np.ndarray:
    try:
        return encode(model, descriptions).astype(np.float32)
    except SettingsError:
        raise SettingsError(
            f"The encoder {model} could not be loaded. Check the name and the network, or give a local folder."
        ) from None


def text_vectors(variants: list[Variant], encoders: list[str], train: Examples, seed: int) -> dict[int, np.ndarray]:
    """[concepts, width] for each variant that replaces the text. Words are learned from training patients alone."""
    descriptions, known = train.graph.concepts.table["description"], np.zeros(len(train.graph.concepts), bool)
    known[train.compact().graph.concept] = True
    makers = {
        "word2vec": partial(words.word2vec, descriptions, known, seed),
        "one-hot": partial(words.one_hot, descriptions, known),
        "none": partial(np.zeros, (len(descriptions), 0), np.float32),
    }
    models = iter(encoders)
    return {
        number: makers[variant.name]() if variant.group == "text" else _encoded(next(models), descriptions.tolist())
        for number, variant in enumerate(variants)
        if variant.group in ("text", "encoder")
    }


def _changed(examples: Examples, variant: Variant, text: np.ndarray | None) -> Examples:
    if text is not None:
        return removal.with_text(examples, text)
    match variant.name:
        case "full" | "time-gap" | "course":
            return examples
        case "lab-values":
            return removal.without_lab_values(examples)
        case "history":
            return removal.without_history(examples)
    return removal.without_relation(examples, variant.name)


def fit_variant(
    fit: Fit,
    variant: Variant,
    text: np.ndarray | None,
    train: Examples,
    tuning: Examples,
    scored: Examples,
    device: str,
) -> Run:
    """The examples are changed here, in the job, so that every variant travels with the same graph."""
    if variant.group == "without" and variant.name in _SWITCHES:
        seqgnn = fit.settings.seqgnn.model_copy(update={_SWITCHES[variant.name]: False})
        fit = replace(fit, settings=fit.settings.model_copy(update={"seqgnn": seqgnn}))
    train, tuning, scored = (_changed(part, variant, text) for part in (train, tuning, scored))
    return run_fit(fit, train, tuning, scored, device)
