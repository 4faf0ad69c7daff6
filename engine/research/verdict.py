"""A verdict in words. Home, Model facts, Model comparison, the terminal and the report all say these."""

from dataclasses import dataclass

from engine.analysis.compared_models import simpler_than, verdict_on
from engine.analysis.view import EVERYONE, parts_of
from engine.config.tasks import Task
from engine.evaluation.comparison import Verdict
from engine.evaluation.estimate import Estimate
from engine.study.manifest import ModelEntry, TaskEntry
from engine.study.reader import Study
from engine.wording import listed, sentences, whole, written

PAIRS = "A pair is one patient who had the outcome and one who did not; a coin would rank 50% correctly."
TIES = "“About as well” means that the paired 95% interval holds 0. It is not proof that two models are equally good."
# By whether all the rivals are simpler, and whether they are several.
_SUBJECTS = {
    (True, False): "A simpler model does",
    (True, True): "Simpler models do",
    (False, False): "Another model does",
    (False, True): "Other models do",
}


def headline_name(task: Task) -> str:
    """The name of the task's headline metric, for researchers."""
    return "recall at 10" if task.ranked else "macro AUROC" if task.has_subtypes else "AUROC"


@dataclass(frozen=True)
class VerdictText:
    """How one model did on held-out patients. A sentence that does not apply is empty."""

    entry: TaskEntry
    model: str
    verdict: Verdict

    @property
    def _model_entry(self) -> ModelEntry:
        return self.entry.models[self.model]

    @property
    def ranking(self) -> str:
        """What the headline measures, for clinicians."""
        if self.entry.task.ranked:
            return "Next diagnoses found in its top ten"
        return f"Pairs ranked correctly{', mean over subtypes' if self.entry.task.has_subtypes else ''}"

    @property
    def headline(self) -> str:
        """The score, such as "77% (72 to 81%)". It is never written "in 100", which would read as a risk."""
        score = self.verdict.score
        if score.value is None or score.low is None or score.high is None:
            return ""
        return f"{whole(score.value)}% ({whole(score.low)} to {whole(score.high)}%)"

    @property
    def sentence(self) -> str:
        if not self.headline:
            return f"How well it predicts is unknown. {self.verdict.score.reason}"
        return f"{self.ranking}: {self.headline}."

    def _phrase(self, model: str) -> str:
        phrase = self.entry.models[model].about.phrase
        return f"{phrase} alone" if model in self._model_entry.about.parts else phrase

    def _comparison(self) -> tuple[str, list[str]]:
        """The sentence on the other models, and the models that it is about."""
        simpler, gaps = simpler_than(self.entry, self.model), self.verdict.gaps
        simplest_first = dict.fromkeys([*simpler, *self.entry.models])
        compared = [name for name in simplest_first if name in gaps and gaps[name].value is not None]
        winners = [name for name in compared if (gaps[name].low or 0) > 0]
        tied = [name for name in compared if (gaps[name].high or 0) >= 0 and name in simpler]
        if rivals := winners or tied:
            who = _SUBJECTS[set(rivals) <= set(simpler), len(rivals) > 1]
            names = listed([self._phrase(name) for name in rivals])
            return f"{who} {'better' if winners else 'about as well'}: {names}.", rivals
        if beaten := [name for name in simpler if name in compared]:
            return f"{self._model_entry.about.title} beats every simpler model.", beaten
        if simpler:
            return "The patients are too few to compare it with simpler models.", []
        return "There is no simpler model here to compare it with.", []

    @property
    def rival(self) -> str:
        """Whether any model clearly does better, a simpler one does about as well, or all simpler ones are beaten."""
        return self._comparison()[0]

    @property
    def nearest(self) -> str | None:
        """The best of the models that `rival` is about, or None if none can be compared."""
        return max(self._comparison()[1], key=lambda name: self.verdict.gaps[name].value or 0, default=None)

    def _against_scores(self) -> dict[str, str]:
        """A sentence for each bedside score that the model can be compared with."""
        answers = {}
        for name, note in self.entry.bedside_scores.items():
            if (gap := self.verdict.gaps.get(name)) and gap.low is not None and gap.high is not None:
                how = "better than" if gap.high < 0 else "worse than" if gap.low > 0 else "about as well as"
                score = self.entry.models[name].about.title + (", which lacked some inputs here" if note else "")
                answers[name] = f"{self._model_entry.about.title} does {how} the bedside score {score}."
        return answers

    @property
    def bedside(self) -> str:
        """Whether the model does better than the task's bedside scores."""
        return sentences(*self._against_scores().values())

    def _difference(self, rival: str) -> str:
        titles = f"{self.entry.models[rival].about.title} minus {self._model_entry.about.title}"
        return f"In {headline_name(self.entry.task)}, {titles} is {written(self.verdict.gaps[rival], '+.3f')}."

    @property
    def evidence(self) -> str:
        """`rival` and `bedside`, with the paired differences that they rest on."""
        nearest = self.nearest
        scores = [
            sentences(answer, None if name == nearest else self._difference(name))
            for name, answer in self._against_scores().items()
        ]
        return sentences(self.rival, nearest and self._difference(nearest), *scores)

    @property
    def missing_inputs(self) -> str:
        """What the task's bedside scores lacked, whether or not they were trained."""
        return sentences(*self.entry.bedside_scores.values())

    @property
    def calibration(self) -> str:
        calibrators = self._model_entry.calibrators
        ratio = self._model_entry.summary.get("observed_expected", Estimate())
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


def verdict_text(study: Study, task: str, model: str | None = None, part: str = EVERYONE) -> VerdictText:
    """The verdict on the study's own held-out patients. `model` defaults to the task's lead."""
    model = model or study.task(task).lead
    return VerdictText(study.task(task), model, verdict_on(study, task, model, part))


def as_tested(study: Study, task: str) -> VerdictText:
    """The verdict on the model that leads here, from the test patients of the study that trained it."""
    return verdict_text(study.origin, task, study.task(task).lead)


def headlines_by_part(study: Study, task: str) -> list[str]:
    """A sentence with the lead's headline for each part of the patients whom the task reports apart."""
    definition = study.task(task).task
    if not (definition.binary and verdict_text(study, task).headline):
        return []
    headlines = {part: verdict_text(study, task, part=part).headline for part in parts_of(definition)[1:]}
    return [
        f"{part}: {f'{headline} of pairs ranked correctly' if headline else 'too few patients to say'}."
        for part, headline in headlines.items()
    ]
