"""What a study is and how well it predicts, in plain words. It reads only the manifest, so the first page is quick."""

from dataclasses import dataclass

from engine.config import ModelName
from engine.evaluation.estimate import Estimate
from engine.study.manifest import TaskEntry
from engine.study.reader import Study
from engine.wording.plain import described

SIMPLE: tuple[ModelName, ...] = ("prevalence", "repeat", "lace", "logistic", "lightgbm")
"""The simplest first."""
PAIRS = "A pair is one patient who had the outcome and one who did not; a coin would rank 50% correctly."
_RANKINGS = {
    "binary": "Pairs ranked correctly",
    "subtypes": "Pairs ranked correctly, mean over subtypes",
    "codes": "Next diagnoses found in its top ten",
}


def standing(study: Study) -> dict[str, str]:
    """The warnings that belong on every page and printout, each with its explanation."""
    notes = {}
    if study.manifest.provenance.synthetic:
        notes["Synthetic data."] = "These patients are simulated, and the figures say nothing about real ones."
    elif study.origin.manifest.provenance.synthetic:
        notes["Real patients, scored by a model trained on synthetic data."] = "Do not act on these risks."
    if study.retrospective:
        notes["Retrospective study."] = "The papers' rules use hindsight, so these risks could not have guided care."
    return notes


@dataclass(frozen=True)
class Verdict:
    """How a task's lead model did on held-out patients. A sentence that does not apply is empty."""

    headline: str
    """Such as "77%". It is never written "in 100", which would read as a risk."""
    interval: str
    ranking: str
    """What the headline measures, or why there is none."""
    calibration: str
    rival: str
    """That a simple model does as well, or better."""
    caution: str

    @property
    def sentence(self) -> str:
        return f"{self.ranking}: {self.headline} ({self.interval})." if self.headline else self.ranking


def _score(entry: TaskEntry, model: ModelName) -> Estimate:
    metric = "recall_10" if entry.task.outputs == "codes" else "auroc"
    return entry.models[model].summary.get(metric, Estimate())


def _rival(entry: TaskEntry) -> str:
    """A simple model "does about as well" if its score is inside the lead's interval."""
    lead = _score(entry, entry.lead)
    simpler = SIMPLE[: SIMPLE.index(entry.lead)] if entry.lead in SIMPLE else SIMPLE
    scores = {model: _score(entry, model).value or 0 for model in simpler if model in entry.models}
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or lead.low is None or lead.high is None or scores[best] < lead.low:
        return ""
    how = (
        "better"
        if scores[best] > lead.high
        else "at least as well"
        if scores[best] > (lead.value or 0)
        else "about as well"
    )
    return f"A simpler model does {how}: {described(best)} scores {scores[best]:.0%}."


def _calibration(entry: TaskEntry) -> str:
    model = entry.models[entry.lead]
    ratio = model.summary.get("observed_expected", Estimate())
    unfitted = [calibrator for calibrator in model.calibrators if calibrator.method == "none"]
    sentences = []
    if len(unfitted) == len(model.calibrators):
        sentences.append(unfitted[0].reason or "The risks are not calibrated.")
    elif unfitted:
        sentences.append(f"{len(unfitted)} of the {len(model.calibrators)} subtypes' risks are not calibrated.")
    if ratio.value is not None and ratio.low is not None and ratio.high is not None:
        bias = ", so the risks run low" if ratio.low > 1 else ", so the risks run high" if ratio.high < 1 else ""
        interval = f"{100 * ratio.low:.0f} to {100 * ratio.high:.0f}"
        sentences.append(f"For every 100 events it expected, {100 * ratio.value:.0f} happened ({interval}){bias}.")
    return " ".join(sentences)


def verdict(entry: TaskEntry) -> Verdict:
    score = _score(entry, entry.lead)
    if score.value is None or score.low is None or score.high is None:
        unknown = f"How well it predicts is unknown. {score.reason or ''}".strip()
        return Verdict("", "", unknown, _calibration(entry), "", "")
    figures = f"{score.value:.0%}", f"{100 * score.low:.0f} to {score.high:.0%}"
    return Verdict(*figures, _RANKINGS[entry.task.outputs], _calibration(entry), _rival(entry), score.caution or "")
