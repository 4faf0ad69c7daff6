"""The full model, and variants that each lack or replace one thing."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

import numpy as np

from engine.config import AblationSettings, Section, Settings, Value
from engine.config.experiments import TextVariant
from engine.errors import SettingsError
from engine.experiments.ablation import removal, word_vectors
from engine.experiments.ablation.effects import Variant
from engine.experiments.candidates import Candidate, run_candidate
from engine.experiments.runs import Run
from engine.graph.phkg import Examples
from engine.graph.text import encode
from engine.graph.text_model import NO_TEXT
from engine.progress import console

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
    "masking": "Without masking",
    "fusion": "Without fusion",
    "masking-and-fusion": "Without masking or fusion",
    "direct-path": "Without the direct path",
    "code-sums": "Without code sums",
}
_SWITCHES: dict[str, dict[str, Value]] = {
    "time-gap": {"time_gap": False},
    "lab-values": {"lab_values": False},
    "course": {"course": False},
    "masking": {"mask_rate": 0.0},
    "fusion": {"fusion": False},
    "masking-and-fusion": {"mask_rate": 0.0, "fusion": False},
    "direct-path": {"direct_path": False},
    "code-sums": {"code_sums": False},
}
"""The parts that a model's own settings turn off. The others, and lab values too, are taken out of the examples."""
_KINDS = ("medication", "lab", "procedure", "diagnosis", "context")
_OF_DRR = ("masking", "fusion", "masking-and-fusion")
_DEFAULT_PARTS = {
    "seqgnn": ("time-gap", "lab-values", "course", "history", *_KINDS),
    "drr": (*_OF_DRR, "direct-path", "code-sums", "history"),
    "chet": ("direct-path", "code-sums", "history"),
}


def changes_of(variant: Variant, base: Section) -> dict[str, Value]:
    """What a variant changes of the model's own settings."""
    switches = _SWITCHES.get(variant.name, {}) if variant.group == "without" else {}
    return {name: off for name, off in switches.items() if getattr(base, name, off) != off}


def _texts(ablation: AblationSettings, settings: Settings) -> list[str]:
    if ablation.model != "seqgnn":
        if ablation.text or ablation.encoders:
            raise SettingsError("Only SeqGNN's text vectors can be replaced. Leave out --text and --encoder.")
        return []
    names = list(dict.fromkeys(get_args(TextVariant) if ablation.text is None else ablation.text))
    if "word2vec" in names and not find_spec("gensim"):
        need = "Word2Vec needs gensim: pip install 'heartgraph[word2vec]'."
        if ablation.text:
            raise SettingsError(need)
        console.print(f"One variant is left out. {need}")
        names.remove("word2vec")
    return [name for name in names if (name, settings.text_model) != (NO_TEXT, NO_TEXT)]


def _parts(ablation: AblationSettings, settings: Settings, base: Section) -> Iterator[str]:
    model, courses = ablation.model, settings.reads_courses
    read = {"course": courses, "vital": courses, "outside": settings.reads_outside}
    defaults = _DEFAULT_PARTS.get(model, ("lab-values", "history", *_KINDS))
    for part in dict.fromkeys(defaults if ablation.without is None else ablation.without):
        switches = {} if part == "lab-values" else _SWITCHES.get(part, {})
        if switches.keys() - type(base).model_fields.keys() or (model == "chet" and part in _OF_DRR):
            raise SettingsError(f"The model {model} has no {part} to do without. Choose from {', '.join(defaults)}.")
        if read.get(part, True) and all(getattr(base, name) != off for name, off in switches.items()):
            yield part


def variants_of(ablation: AblationSettings, settings: Settings, base: Section) -> list[Variant]:
    """The variants to train, the full model first. One that would repeat another is left out."""
    names = [Path(model).resolve().name if Path(model).is_dir() else model for model in ablation.encoders]
    return [
        Variant(group="reference", name="full", title="Full model"),
        *(Variant(group="encoder", name=name, title=name) for name in names),
        *(Variant(group="text", name=name, title=_TITLES[name]) for name in _texts(ablation, settings)),
        *(Variant(group="without", name=part, title=_TITLES[part]) for part in _parts(ablation, settings, base)),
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
        "word2vec": partial(word_vectors.word2vec, descriptions, known, seed),
        "one-hot": partial(word_vectors.one_hot, descriptions, known),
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
        case "lab-values":
            return removal.without_lab_values(examples)
        case "history":
            return removal.without_history(examples)
        case name if name == "full" or name in _SWITCHES:
            return examples
    return removal.without_relation(examples, variant.name)


def run_variant(
    candidate: Candidate,
    variant: Variant,
    text: np.ndarray | None,
    train: Examples,
    tuning: Examples,
    scored: Examples,
    device: str,
    capture: bool,
) -> Run:
    """Fit and score a variant. The examples are changed here, in the job, so that all travel with one graph."""
    train, tuning, scored = (_changed(part, variant, text) for part in (train, tuning, scored))
    return run_candidate(candidate, train, tuning, scored, device, capture)
