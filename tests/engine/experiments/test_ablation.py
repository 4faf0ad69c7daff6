import sys

import numpy as np
import pytest
from scipy.stats import ttest_rel
from typer.testing import CliRunner

from engine.cli import app
from engine.cohort.folds import left_out_rows
from engine.config import load_settings
from engine.errors import SettingsError
from engine.evaluation.metrics import auroc
from engine.experiments.ablation import removal, word_vectors
from engine.experiments.ablation.effects import Ablation
from engine.experiments.logbook import logbooks
from engine.models.seqgnn import SeqGNN
from engine.pipeline.prepare import prepare
from engine.research.ablation_page import comparison
from engine.schema import KINDS
from tests.experimenting import ablate

ALONE = {"text": [], "without": [], "seeds": 1}


@pytest.fixture(scope="module")
def prepared(simulated, tmp_path_factory):
    settings = load_settings(task="heart-failure", text_model="none")
    return prepare(simulated, settings, tmp_path_factory.mktemp("events") / "events.parquet")


@pytest.fixture(scope="module")
def examples(prepared):
    """With a text vector of its own for every concept."""
    examples = prepared.built.examples["heart-failure"]
    text = np.random.default_rng(0).normal(size=(len(examples.graph.concepts), 3)).astype(np.float32)
    return removal.with_text(examples, text)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A plain Hugging Face encoder, with none of a sentence transformer's files."""
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("models") / "tiny-bert"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "heart", "failure", "low", "high", "normal"]
    BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=len(pieces), **sizes)).save_pretrained(folder)
    return folder


def test_every_variant_changes_the_score_and_has_an_effect_size(simulated, tmp_path, encoder, monkeypatch):
    monkeypatch.setenv("HEARTGRAPH_CACHE", str(tmp_path / "cache"))
    ablation = ablate(simulated, tmp_path / "study", encoders=[str(encoder)])
    full, *others = ablation.effects()
    assert [effect.variant.name for effect in others] == [
        *("tiny-bert", "word2vec", "one-hot", "time-gap", "lab-values", "course", "history"),
        *("medication", "lab", "procedure", "diagnosis", "context"),
    ]
    assert len({score for effect in ablation.effects() for score in effect.scores}) >= 35
    for effect in others:
        spread = np.sqrt((np.var(effect.scores, ddof=1) + np.var(full.scores, ddof=1)) / 2)
        assert effect.d.value == pytest.approx((np.mean(effect.scores) - np.mean(full.scores)) / spread)
    assert str(encoder.parent) not in next((tmp_path / "study" / "experiments").iterdir()).read_text()


@pytest.fixture
def fitted(monkeypatch):
    """Each fitted model, with the examples that it learned from and that it scored."""
    seen, fit, prepare = [], SeqGNN.fit, SeqGNN.prepare
    monkeypatch.setattr(SeqGNN, "fit", lambda model, *given: seen.extend([model, *given[:2]]) or fit(model, *given))
    monkeypatch.setattr(SeqGNN, "prepare", lambda model, rows: seen.append(rows) or prepare(model, rows))
    return seen


def test_the_score_is_the_calibration_patients(simulated, prepared, tmp_path, fitted):
    (run,) = ablate(simulated, tmp_path / "study", **ALONE).runs
    rows = prepared.built.examples["heart-failure"].take(left_out_rows(prepared.cohorts[0].rows, 0))
    logits = fitted[0].logits(fitted[0].prepare(rows))
    assert run.auroc == pytest.approx(auroc(rows.labels.toarray()[:, 0], logits[:, 0]), abs=1e-5)


def test_the_papers_protocol_scores_patients_set_aside_from_training(simulated, tmp_path, fitted):
    ablation = ablate(simulated, tmp_path / "study", task="heart-failure-subtypes", protocol="paper", **ALONE)
    train, tuning, scored = (set(examples.patients) for examples in fitted[1:])
    assert scored and not scored & (train | tuning)
    assert ablation.setup.scored_on == "patients set aside from training"


def test_the_command_prints_each_variant(simulated, tmp_path):
    options = "--task heart-failure --seeds 1 --epochs 1 --text one-hot --without history --text-model none --jobs 1"
    arguments = ["ablate", str(simulated), "--out", str(tmp_path / "study"), *options.split()]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    (book,) = logbooks(tmp_path / "study", Ablation)
    assert [variant.name for variant in book.read().variants] == ["full", "one-hot", "history"]
    assert all(f"{run.auroc:.3f}" in printed for run in book.read().runs)


def test_a_missing_extra_or_encoder_gets_a_sentence_before_any_training(
    simulated, tmp_path, monkeypatch, fitted, capsys
):
    monkeypatch.setenv("HEARTGRAPH_CACHE", str(tmp_path / "cache"))
    (tmp_path / "empty").mkdir()
    with pytest.raises(SettingsError, match=r"The encoder .* could not be loaded"):
        ablate(simulated, tmp_path / "study", encoders=str(tmp_path / "empty"), **ALONE)
    monkeypatch.setitem(sys.modules, "gensim", None)
    with pytest.raises(SettingsError, match=r"heartgraph\[word2vec\]"):
        ablate(simulated, tmp_path / "study", text="word2vec")
    with pytest.raises(SettingsError, match="chet has no masking"):
        ablate(simulated, tmp_path / "study", model="chet", fixed={}, without="masking")
    assert not fitted
    ablation = ablate(simulated, tmp_path / "study", without=[], seeds=1)
    assert [variant.name for variant in ablation.variants] == ["full", "one-hot"]
    assert "heartgraph[word2vec]" in "".join(capsys.readouterr())


def test_drr_is_ablated_on_the_next_diagnoses_with_sizes_and_paired_intervals(simulated, tmp_path):
    ablation = ablate(simulated, tmp_path / "study", model="drr", task=None, fixed={"hidden": 8, "code_sums": False})
    effects = {effect.variant.name: effect for effect in ablation.effects("oracle_f1")}
    assert list(effects) == ["full", "masking", "fusion", "masking-and-fusion", "direct-path", "history"]
    assert effects["full"].parameters == effects["masking"].parameters > effects["fusion"].parameters
    assert len({run.recall_10 for run in ablation.runs}) > 9
    gap, test = effects["direct-path"].gap, ttest_rel(effects["direct-path"].scores, effects["full"].scores)
    assert (gap.low, gap.high) == pytest.approx(test.confidence_interval())
    table = next(block for block in comparison(ablation) if getattr(block, "title", "") == "One part removed")
    assert {"Recall at 10", "w-F1 (oracle count)", "Paired difference", "Parameters"} < set(table.shown)


def test_without_lab_values_a_stay_has_one_valueless_concept_for_each_lab_it_had(examples):
    before, after = examples.graph, removal.without_lab_values(examples).graph
    code, lab = before.concepts.table["code_id"].to_numpy(), before.concepts.relation == KINDS.index("lab")
    for snapshot in np.arange(0, len(before), 7)[:, None]:
        old, new = (graph.concept[graph.edges(snapshot)] for graph in (before, after))
        assert code[new[lab[new]]].tolist() == sorted(set(code[old[lab[old]]]))
        assert new[~lab[new]].tolist() == old[~lab[old]].tolist()
    used = np.unique(after.concept[lab[after.concept]])
    assert len(used) == len(set(code[lab])) < lab.sum()
    assert np.isnan(after.concepts.value[used]).all()
    assert not set(after.concepts.tokens[used].ravel()) & (set(before.concepts.tokens[lab, 0]) - {0})
    assert (after.concepts.text[~lab] == before.concepts.text[~lab]).all()


def test_without_a_relation_only_its_edges_go(examples):
    kept = examples.graph.concepts.relation != KINDS.index("medication")
    after = removal.without_relation(examples, "medication").graph.matrix().toarray()
    assert not kept.all()
    assert (after == examples.graph.matrix().toarray() * kept).all()


def test_without_history_each_row_is_its_current_stay_as_a_first_one(examples):
    alone = removal.without_history(examples)
    assert examples.lengths.max() > 1 == alone.lengths.max()
    assert (alone.current == examples.current).all()
    assert not alone.graph.gap_days.any()


@pytest.mark.parametrize("vectors", [word_vectors.one_hot, lambda *given: word_vectors.word2vec(*given, seed=0)])
def test_word_vectors_repeat_and_learn_from_known_descriptions_alone(examples, vectors):
    descriptions = examples.graph.concepts.table["description"].head(60).copy()
    known = np.arange(60) < 58
    first = vectors(descriptions, known)
    descriptions.iloc[58:] = ["unheard wording", descriptions.iloc[0]]
    second = vectors(descriptions, known)
    assert (first[known] == second[known]).all()
    assert np.linalg.norm(second, axis=1) == pytest.approx([1] * 58 + [0, 1])
    assert (second[59] == second[0]).all()
