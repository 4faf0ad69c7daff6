"""What the sections on searches and on ablations both say."""

from collections import Counter
from collections.abc import Collection

import pandas as pd

from engine.config import PRESETS, SeqGNNSettings
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.evaluation.masking import is_small
from engine.experiments.runs import Experiment, Setup, VariedModel
from engine.research.blocks import Block, Table

_WIDTHS = ("hidden", "output", "decoder_width")


def _narrow(model: VariedModel, changed: list[str]) -> bool:
    if model.name != "seqgnn":
        return False
    default, paper = SeqGNNSettings.checked({}).model_dump(), PRESETS["mortality"]
    return any(name in changed and model.settings[name] < min(default[name], paper[name]) for name in _WIDTHS)


def conditions(setup: Setup, varied: Collection[str] = (), masked: bool = False) -> str:
    """Whom the runs learned from and were scored on, and how they differ from the default model."""
    model, task = setup.model, setup.task
    changed = [name for name in model.changed if name not in varied]
    trained, scored = (
        f"under {MIN_GROUP_PATIENTS}" if masked and is_small(patients) else f"{patients:,}"
        for patients in (setup.training_patients, setup.scored_patients)
    )
    rare = masked and is_small(min(setup.prevalence, 1 - setup.prevalence) * setup.scored_patients)
    pooled = ", pooled over the subtypes" if task.has_subtypes else ""
    pooled = ", of the hazards pooled over the intervals between horizons" if task.horizons else pooled
    notes = [f"{model.title}, trained on {trained} patients and scored on {scored} {setup.scored_on}{pooled}."]
    if not (task.ranked or rare):
        notes.append(f"The outcome's rate there is {setup.prevalence:.1%}, which is the AUPRC of guessing.")
    notes.append("The split's test patients were not used.")
    if left_out := setup.settings.get("without"):
        notes.append(f"No run read {', '.join(left_out)}.")
    if changed:
        notes.append(f"Every run had {', '.join(f'{name} {model.settings[name]}' for name in changed)}.")
    if _narrow(model, changed):
        notes.append("That is narrower than the default network and the paper's, and wider ones may rank differently.")
    return " ".join(notes)


def failures(experiment: Experiment) -> list[Block]:
    counts = Counter(run.failure for run in experiment.runs if run.failure)
    return [Table("Failed runs", pd.DataFrame(counts.most_common(), columns=["Reason", "Runs"]))] if counts else []
