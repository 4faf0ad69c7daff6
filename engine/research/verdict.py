"""A verdict in words. Home, Model facts, Model comparison, the terminal and the report all say these."""

from dataclasses import dataclass

from engine.cohort.tasks import Task
from engine.evaluation.estimate import Estimate
from engine.evaluation.verdict import Verdict
from engine.research.paired import verdict_on
from engine.research.parts import EVERYONE, parts_of
from engine.study.manifest import ModelEntry, TaskEntry
from engine.study.reader import Study
from engine.wording import listed, whole, written

PAIRS = "A pair is one patient who had the outcome and one who did not; a coin would rank 50% correctly."
TIES = "“About as well” means that the paired 95% interval holds 0. It is not proof that two models are equally good."


def measure(task: Task) -> str:
    """The name of the headline figure, for researchers."""
    return "recall at 10" if task.ranked else "macro AUROC" if task.has_subtypes else "AUROC"


def share(score: Estimate) -> str:
    """Such as "77% (72 to 81%)". It is never written "in 100", which would read as a risk."""
    if score.value is None or score.low is None or score.high is None:
        return ""
    return f"{whole(score.value)}% ({whole(score.low)} to {whole(score.high)}%)"


@dataclass(frozen=True)
class Told:
    """How one model did on held-out patients. A sentence that does not apply is empty."""

    entry: TaskEntry
    model: str
    verdict: Verdict

    @property
    def _own(self) -> ModelEntry:
        return self.entry.models[self.model]

    @property
    def ranking(self) -> str:
        """What the headline measures, for clinicians."""
        if self.entry.task.ranked:
            return "Next diagnoses found in its top ten"
        return "Pairs ranked correctly" + ", mean over subtypes" * self.entry.task.has_subtypes

    @property
    def headline(self) -> str:
        return share(self.verdict.score)

    @property
    def sentence(self) -> str:
        if not self.headline:
            return f"How well it predicts is unknown. {self.verdict.score.reason}"
        return f"{self.ranking}: {self.headline}."

    @property
    def rival(self) -> str:
        """Whether a simpler model does better, does about as well, or is beaten."""
        if not self.verdict.gaps:
            return "There is no simpler model here to compare it with."
        if not self.verdict.nearest:
            return "The patients are too few to compare it with simpler models."
        if not (rivals := self.verdict.winners or self.verdict.unbeaten):
            return f"{self._own.about.title} beats every simpler model."
        names = [self.entry.models[one].about.phrase + " alone" * (one in self._own.about.parts) for one in rivals]
        who = "Simpler models do" if len(rivals) > 1 else "A simpler model does"
        return f"{who} {'better' if self.verdict.winners else 'about as well'}: {listed(names)}."

    @property
    def evidence(self) -> str:
        """`rival`, with the paired difference that it rests on."""
        if not (nearest := self.verdict.nearest):
            return self.rival
        titles = f"{self.entry.models[nearest].about.title} minus {self._own.about.title}"
        return f"{self.rival} In {measure(self.entry.task)}, {titles} is {written(self.verdict.gaps[nearest], '+.3f')}."

    @property
    def calibration(self) -> str:
        calibrators, ratio = self._own.calibrators, self._own.summary.get("observed_expected", Estimate())
        unfitted = [calibrator for calibrator in calibrators if calibrator.method == "none"]
        sentences = []
        if len(unfitted) == len(calibrators):
            sentences.append(unfitted[0].reason or "The risks are not calibrated.")
        elif unfitted:
            sentences.append(f"The risks of {len(unfitted)} of the {len(calibrators)} subtypes are not calibrated.")
        if ratio.value is not None and ratio.low is not None and ratio.high is not None:
            bias = ", so the risks run low" if ratio.low > 1 else ", so the risks run high" if ratio.high < 1 else ""
            happened = f"{whole(ratio.value)} happened ({whole(ratio.low)} to {whole(ratio.high)})"
            sentences.append(f"For every 100 events it expected, {happened}{bias}.")
        return " ".join(sentences)


def told(study: Study, task: str, model: str | None = None, part: str = EVERYONE) -> Told:
    """On the study's own held-out patients. `model` defaults to the task's lead."""
    model = model or study.task(task).lead
    return Told(study.task(task), model, verdict_on(study, task, model, part))


def as_tested(study: Study, task: str) -> Told:
    """The model that leads here, on the test patients of the study that trained it."""
    return told(study.origin, task, study.task(task).lead)


def apart(study: Study, task: str) -> list[str]:
    """The lead's headline in each part of the patients whom the task reports apart."""
    about = study.task(task).task
    if not (about.binary and told(study, task).headline):
        return []
    headlines = {part: told(study, task, part=part).headline for part in parts_of(about)[1:]}
    return [
        f"{part}: {f'{headline} of pairs ranked correctly' if headline else 'too few patients to say'}."
        for part, headline in headlines.items()
    ]
