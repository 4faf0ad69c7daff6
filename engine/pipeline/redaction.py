"""Drop from a trained study's models whatever rests on fewer than 11 patients, and say what that does to its risks.

A study trained with today's defaults has only the rare outputs of `next-diagnoses` to lose. One of format 1 or 2, or
one with a lower `min_patients`, also has rare names, exact results and small counts in its vocabulary and weights.
"""

import re
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from engine.analysis.development import masked_rates, output_labels
from engine.cohort.rows import Cohort, learning_rows, rows_in, training
from engine.config.registry import providers
from engine.errors import StudyError
from engine.evaluation.calibration import Calibrator, rounded_knots
from engine.evaluation.masking import holds_few
from engine.graph.bins import Distribution
from engine.graph.build import Built, build
from engine.graph.cooccurrence import pair_patients
from engine.graph.phkg import Examples
from engine.graph.vocabulary import NAMELESS
from engine.hashing import digest
from engine.inference.stored import lead_calibrators, missing_plug_in, stored_ensemble
from engine.limits import MIN_GROUP_PATIENTS
from engine.models import model_class
from engine.models.contract import State
from engine.models.tables import GRID_STEP, holds_results
from engine.pipeline.row_export import coded_outcomes
from engine.progress import console, stage
from engine.study.manifest import TaskEntry
from engine.study.members import Member
from engine.study.reader import Study, cached
from engine.wording import counted

_FEW = f"fewer than {MIN_GROUP_PATIENTS} patients"
_ROWS_COMPARED = 2000
_OUTPUT_AXES = {"head.weight": 0, "head.bias": 0, "own": 0, "logits": -1}
"""The arrays that have an entry for each output, by the end of their names."""
_STORED_RATES = {"prevalence": "logits", "repeat": "logits", "lightgbm": "base"}
_TREE_STATISTICS = re.compile(r"^(?:tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+)=.*\n", re.MULTILINE)
_TREE_SPLITS = re.compile(r"^split_feature=(.+)\nthreshold=(.+)$", re.MULTILINE)


def _has_rare_vocabulary(study: Study) -> bool:
    return study.manifest.rare_entries or study.settings.min_patients < MIN_GROUP_PATIENTS


@cached
def _common_outputs(study: Study, task: str) -> np.ndarray:
    """Return which of a task's outputs may leave: the diagnoses that enough training patients had, or for any other
    task all of them, if it had enough training patients."""
    entry, rows = study.task(task), rows_in(study.rows(task), "train")
    patients = study.timeline.patient[study.rows(task)["stay"].to_numpy()[rows]]
    if not entry.task.ranked:
        return np.full(len(entry.outputs), len(np.unique(patients)) >= MIN_GROUP_PATIENTS)
    keys, happened = coded_outcomes(study, task, rows)
    row, code = happened.nonzero()
    counts = pd.Series(patients[row]).groupby(keys[code]).nunique()
    return np.asarray(counts.reindex(entry.outputs, fill_value=0) >= MIN_GROUP_PATIENTS)


def has_rare_entries(study: Study) -> bool:
    """Return whether a trained study's vocabulary, outputs or weights may hold anything on only a few patients."""
    rare_outputs = study.has_patients and not all(_common_outputs(study, task).all() for task in study.tasks)
    return rare_outputs or _has_rare_vocabulary(study)


def _without_rare_outputs(state: State, common: np.ndarray, model: str) -> State:
    kept = dict(state)
    for name, array in state.items():
        if axes := [axis for end, axis in _OUTPUT_AXES.items() if f".{name}".endswith(f".{end}")]:
            kept[name] = array.compress(common, axes[0])
        elif len(common) in array.shape and "heartgraph" not in providers([model]):
            raise StudyError(
                f"The plug-in {model} keeps `{name}` for diagnoses that {_FEW} had, and they cannot be told apart. "
                "Train the study to be shared without it."
            )
    return kept


def _without_nameless_weights(state: State, nameless: np.ndarray) -> State:
    """Return a member with zeros for the tokens that nothing leads to any more. Their places hint at their names."""
    kept = dict(state)
    for name, array in state.items():
        if name.endswith((".identity", ".factors")) and not len(array) % len(nameless):
            kept[name] = np.where(np.resize(nameless, len(array))[:, None], 0, array).astype(array.dtype)
    if "columns" in state and "weights" in state:
        unused = (state["columns"] < 4 * len(nameless)) & nameless[state["columns"] % len(nameless)]
        kept["weights"] = np.where(unused[:, None], 0, state["weights"]).astype(np.float32)
    return kept


def _without_rare_pairs(state: State, train: Examples) -> State:
    """Return a member of DRR or Chet without the pairs of diagnoses that only a few patients had."""
    from engine.models.drr.codes import CodeGraph, numbering

    codes, coded = CodeGraph.restored(state), train.graph.matrix() @ numbering(train.graph.concepts, state["tokens"])
    graph = codes.graph.multiply(pair_patients(coded, train.snapshot_patients()) >= MIN_GROUP_PATIENTS).tocsr()
    return state | CodeGraph(codes.tokens, graph).state()


def _results_by_token(train: Examples) -> dict[int, Distribution]:
    """Return the training patients' results of each test that enough of them had, by the test's token."""
    graph, measured = train.graph, np.flatnonzero(~np.isnan(train.graph.value))
    patients = train.snapshot_patients()[np.searchsorted(graph.indptr, measured, "right") - 1]
    tests = pd.Series(measured).groupby(graph.concepts.tokens[graph.concept[measured], 1]).indices
    results = {int(str(test)): Distribution(graph.value[measured[at]], patients[at]) for test, at in tests.items()}
    return {test: distribution for test, distribution in results.items() if distribution.shareable}


def _without_exact_results(
    trees: np.ndarray, columns: np.ndarray, tokens: int, results: dict[int, Distribution]
) -> np.ndarray:
    """Return LightGBM's trees without each column's extremes or its nodes' counts, and with every split moved to a
    number that is nobody's result."""

    def moved(column: int, threshold: float) -> float:
        if not holds_results(np.array(column), tokens):
            return round(2 * threshold / GRID_STEP) * GRID_STEP / 2 or float(np.sign(threshold)) * 1e-35
        distribution, scale = results.get(column % tokens), 1 if column < 2 * tokens else 2
        if abs(threshold) < 1e-30:  # it asks only whether there is a result
            return threshold
        return float(distribution.near([threshold * scale])[0]) / scale if distribution else 0.0

    def splits(match: re.Match[str]) -> str:
        thresholds = map(moved, columns[list(map(int, match[1].split()))], map(float, match[2].split()))
        return f"split_feature={match[1]}\nthreshold={' '.join(map(repr, thresholds))}"

    text = _TREE_SPLITS.sub(splits, _TREE_STATISTICS.sub("", zlib.decompress(trees.tobytes()).decode()))
    text = re.sub(r"(?m)^feature_infos=.*$", "feature_infos=" + " ".join(["none"] * len(columns)), text)
    return np.frombuffer(zlib.compress(text.encode()), np.uint8)


def _without_exact_knots(calibrator: Calibrator) -> Calibrator:
    risks = pd.Series(calibrator.knot_risks, dtype=float).groupby(rounded_knots(calibrator.knot_logits)).mean()
    return calibrator.model_copy(update={"knot_logits": tuple(risks.index), "knot_risks": tuple(risks)})


class _RedactedStudy(Study):
    """A study whose manifest, vocabulary and members are read without their rare entries. Nothing on disk changes."""

    def __init__(self, original: Study, text_model: str | None) -> None:
        super().__init__(original.folder)
        self.original, self.refitted = original, _has_rare_vocabulary(original)
        kept = [task for task in original.tasks if _common_outputs(original, task).any()]
        tasks = {name: self._entry(name) for task in kept for name in original.up_to(task)}
        if not tasks:
            raise StudyError(f"The models of {original.name} learnt from {_FEW}, so they cannot be shared.")
        min_patients = {"min_patients": max(MIN_GROUP_PATIENTS, self.settings.min_patients)}
        self.settings = self.settings.model_copy(update=min_patients)
        changes = {"tasks": tasks, "rare_entries": False, "settings": self.manifest.settings | min_patients}
        if self.refitted:
            self.built = self._refit(text_model or self.settings.text_model)
            self.vocabulary, self.text = self.built.vocabulary, self.built.text
            changes["shared_from"] = digest([original.models_id, "redacted"])
        self.manifest = self.manifest.model_copy(update=changes)

    def _entry(self, task: str) -> TaskEntry:
        entry = self.original.task(task)
        outputs = np.array(entry.outputs)[_common_outputs(self.original, entry.task.stem)].tolist()
        models = {
            name: model.model_copy(update={"calibrators": list(map(_without_exact_knots, model.calibrators))})
            for name, model in entry.models.items()
        }
        return entry.model_copy(update={"outputs": outputs, "models": models})

    def _refit(self, text_model: str) -> Built:
        cohorts = []
        for task, entry in self.original.tasks.items():
            no_labels = sparse.csr_array((len(self.rows(task)), len(entry.outputs)), dtype=np.float32)
            cohorts.append(Cohort(entry.task, self.rows(task), entry.outputs, no_labels, no_labels, entry.flow))
        with stage("Finding what rests on few patients"):
            text = replace(self.original.text, model=text_model)
            return build(self.timeline, cohorts, text, self.settings, self.original.vocabulary, refit=True)

    def _without_small_counts(self, task: str, model: str, logits: np.ndarray) -> np.ndarray:
        """Return stored rates [..., outputs] with those that count only a few patients as the aggregates have them."""
        rows = (rows_in if model_class(model).population_only else learning_rows)(self.rows(task), "train")
        labels, patients = output_labels(self, task, rows)
        few = [holds_few(patients, output) for output in labels.T]
        masked = logit(masked_rates(labels, patients)["rate"].to_numpy().clip(0.001, 0.999))
        return np.where(few, masked, logits).astype(np.float32)

    def _refitted_states(self, task: str, model: str, states: list[State]) -> list[State]:
        nameless = np.asarray(self.vocabulary.tokens.str.startswith(NAMELESS))
        states = [_without_nameless_weights(state, nameless) for state in states]
        train = self.built.examples[task].take(np.flatnonzero(training(self.rows(task))))
        if model in ("drr", "chet"):
            train = train.compact()
            states = [_without_rare_pairs(state, train) for state in states]
        if model == "lightgbm":
            results = _results_by_token(train.compact())
            for state in states:
                for name in [name for name in state if name.startswith("trees.")]:
                    state[name] = _without_exact_results(state[name], state["columns"], len(nameless), results)
        if model in _STORED_RATES and not (self.task(task).task.ranked or self.horizons(task)):
            for state in states:
                state[_STORED_RATES[model]] = self._without_small_counts(task, model, state[_STORED_RATES[model]])
        return states

    def members(self, task: str, model: str | None = None) -> list[Member]:
        model, common = model or self.task(task).lead, _common_outputs(self.original, task)
        members = self.original.members(task, model)
        states = [member.state for member in members]
        if not common.all():
            states = [_without_rare_outputs(state, common, model) for state in states]
        if self.refitted:
            states = self._refitted_states(task, model, states)
        return [replace(member, state=state) for member, state in zip(members, states, strict=True)]

    def risk_changes(self, task: str) -> np.ndarray:
        """Return by how much the lead model's risk has moved, on some of the study's own rows."""
        rows = np.arange(0, len(self.rows(task)), -(-len(self.rows(task)) // _ROWS_COMPARED))
        lead = stored_ensemble(self, task, self.task(task).lead).on("cpu")
        risks = lead.run(self.built.examples[task].take(rows)).curve(lead_calibrators(self, task))[-1].risk
        return np.asarray(np.abs(risks - self.original.scores(task).risk[rows]))

    def losses(self) -> list[str]:
        """Return a sentence on each thing that was dropped, and on what that does to the risks."""
        sentences = []
        for task, entry in self.original.tasks.items():
            if task not in self.tasks:
                sentences.append(f"Left out the task {task}, which rests on {_FEW}.")
            elif rare := len(entry.outputs) - len(self.task(task).outputs):
                sentences.append(
                    f"Left out {rare:,} of the {len(entry.outputs):,} diagnoses that {task} predicts, which {_FEW} had."
                )
        if not self.refitted:
            return sentences
        before, after = self.original.vocabulary, self.vocabulary
        codes = counted(len(before.codes) - len(after.codes), "code")
        texts = counted(before.levels["result"].count() - after.levels["result"].count(), "result text")
        bins = counted(before.levels["upper"].count() - after.levels["upper"].count(), "value bin")
        sentences.append(
            f"This study's models rest in places on {_FEW}, so {codes}, {texts} and {bins} were dropped, with any such "
            "pair of diagnoses or stored rate. Bin limits and tree splits were moved off patients' own results."
        )
        for task, entry in self.tasks.items():
            if entry.task.binary and not missing_plug_in(self, task):
                changes = 100 * self.risk_changes(task)
                sentences.append(
                    f"On its own patients, that moves the risks of {task} by {changes.mean():.2f} in 100 on average, "
                    f"and by {changes.max():.1f} at most."
                )
        return [*sentences, "For shared models that give exactly a study's risks, train again with the defaults."]


def redacted(study: Study, text_model: str | None = None) -> Study:
    """Return a trained study as its models may leave, and print what had to go. Only its patients can tell what is
    rare, so models without them come back as they are."""
    if not (study.has_patients and has_rare_entries(study)):
        return study
    safe = _RedactedStudy(study, text_model)
    for sentence in safe.losses():
        console.print(sentence)
    return safe
