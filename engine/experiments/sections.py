"""What the sections on searches and on ablations both say."""

from collections import Counter
from collections.abc import Collection

import pandas as pd

from engine.config import PRESETS, SeqGNNSettings
from engine.experiments.runs import Experiment, Setup
from engine.research.blocks import Block, Table

_WIDTHS = ("hidden", "output", "decoder_width")


def conditions(setup: Setup, varied: Collection[str] = ()) -> str:
    """Whom the networks learned from and were scored on, and how they differ from the default network."""
    used, default = setup.seqgnn.model_dump(exclude=set(varied)), SeqGNNSettings.model_validate({}).model_dump()
    changed = ", ".join(f"{name} {value}" for name, value in used.items() if value != default[name])
    narrow = any(name in used and used[name] < min(default[name], PRESETS["mortality"][name]) for name in _WIDTHS)
    pooled = "" if setup.task.binary else ", pooled over the subtypes"
    sentences = [
        f"Trained on {setup.training_patients:,} patients and scored on {setup.scored_patients:,} {setup.scored_on}"
        f"{pooled}. The outcome's rate there is {setup.prevalence:.1%}, which is the AUPRC of guessing.",
        "The split's test patients were not used.",
        changed and f"Every network had {changed}.",
        "That is narrower than the default network and the paper's, and wider ones may rank differently." * narrow,
    ]
    return " ".join(filter(None, sentences))


def failures(experiment: Experiment) -> list[Block]:
    counts = Counter(run.failure for run in experiment.runs if run.failure)
    return [Table("Failed runs", pd.DataFrame(counts.most_common(), columns=["Reason", "Runs"]))] if counts else []
