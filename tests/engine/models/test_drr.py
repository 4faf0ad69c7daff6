from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse

from benchmarks.dense_drr import dense_logits
from benchmarks.drr import diagnosis_examples
from engine.config import DRRSettings, Settings, load_settings
from engine.config.networks import drr_preset
from engine.models.contract import Shape
from engine.models.drr import DRR, Chet, layers
from engine.models.drr.codes import CodeGraph, numbering
from engine.models.drr.diagnoses import draw_kept
from engine.models.drr.model import DiagnosisNetwork
from engine.training.members import trainable_model

CODES = 24
LENGTHS = np.array([1, 4, 2, 1, 3, 5, 2, 3])
SMALL = {"code_dim": 6, "graph_dim": 5, "attention_dim": 4, "channels": 3, "hidden": 7, "dropout": 0, "threshold": 0.08}
FORMS = {
    "chet": (Chet, {"code_sums": False}),
    "drr": (DRR, {"exact_summaries": True, "code_sums": False}),
    "quick summaries": (DRR, {"exact_summaries": False}),
    "no fusion": (DRR, {"fusion": False}),
}
every_form = pytest.mark.parametrize(("kind", "changes"), FORMS.values(), ids=FORMS)


@pytest.fixture
def patients():
    """Every code occurs. A first, a middle and a last stay have no diagnosis."""
    coded = np.random.default_rng(0).random((LENGTHS.sum(), CODES)) < np.geomspace(0.6, 0.08, CODES)
    coded[11 + np.arange(CODES) % 10, np.arange(CODES)] = True
    coded[[0, 3, 5, 10]] = False
    return diagnosis_examples(sparse.csr_array(coded), LENGTHS)


def untrained(kind, examples, **changes):
    torch.manual_seed(0)
    model = kind(Settings.checked({"min_patients": 1}), Shape.of(examples), own=DRRSettings.checked(SMALL | changes))
    model.structure = model.learn_structure(examples)
    model.network = model.build().eval()
    for weight in model.network.parameters():  # large enough for every softmax to be far from uniform
        torch.nn.init.normal_(weight, std=0.6)
    return model


def assert_matches_dense(model, logits, histories):
    network, graph = model.network, torch.tensor(CodeGraph.restored(model.structure).graph.toarray())
    expected = torch.stack([dense_logits(network, graph, stays) for stays in histories])
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)
    weights, direction = dict(network.named_parameters()), torch.randn_like(logits)
    fast, plain = (torch.autograd.grad(result, weights, direction) for result in (logits, expected))
    torch.testing.assert_close(fast, plain, atol=1e-3, rtol=1e-3)


def histories_of(examples):
    coded = torch.tensor(np.pad(examples.graph.matrix().toarray(), ((0, 0), (1, 0))))
    return [coded[row[row >= 0]] for row in examples.sequences]


def test_the_patients_have_persistent_codes_and_both_kinds_of_emerging_code(patients):
    batch = untrained(DRR, patients).prepare(patients)
    was_present, was_near = batch.previous_entry < len(batch.code), batch.previous_slot < len(batch.slot_entry)
    roles = (was_present.long() + was_near)[batch.position_sizes[0] :]
    assert roles.bincount(minlength=3).min() >= 10


@every_form
def test_outputs_and_gradients_match_the_dense_form_for_every_prefix(patients, kind, changes, monkeypatch):
    monkeypatch.setattr(layers, "_VALUES_A_BLOCK", 1000)
    model = untrained(kind, patients, direct_path=False, **changes)
    patient, last = np.nonzero(patients.sequences >= 0)
    prefixes = np.where(np.arange(LENGTHS.max()) <= last[:, None], patients.sequences[patient], -1)
    rows = replace(patients.take(patient), sequences=prefixes)
    assert_matches_dense(model, model.network(model.prepare(rows)), histories_of(rows))


@pytest.mark.parametrize("exact", [True, False])
def test_masking_gives_what_the_dense_form_gives_without_the_hidden_codes(patients, exact):
    model = untrained(DRR, patients, direct_path=False, mask_rate=0.5, exact_summaries=exact)
    batch = model.prepare(patients)
    torch.manual_seed(1)
    kept = draw_kept(batch, 0.5)
    torch.manual_seed(1)
    logits = model.network.train()(batch)

    coded = torch.zeros(LENGTHS.sum(), CODES + 1)
    coded[batch.steps.snapshot[batch.cell // batch.grid.shape[1]], batch.code] = kept
    assert 0 < coded.sum() < len(kept)
    assert_matches_dense(model, logits, [coded[row[row >= 0]] for row in patients.sequences])


def test_masking_hides_codes_at_its_rate_but_never_a_whole_stay():
    stays = diagnosis_examples(sparse.csr_array(np.ones((4000, 3))), np.ones(4000, int))
    batch = untrained(DRR, stays).prepare(stays)
    kept = draw_kept(batch, 0.6).view(-1, 3).sum(dim=1)
    assert kept.min() == 1
    assert kept.mean() == pytest.approx(3 * 0.4 + 0.6**3, abs=0.04)
    assert draw_kept(batch, 0).all()


@pytest.mark.parametrize(("kind", "training", "masks"), [(DRR, True, True), (DRR, False, False), (Chet, True, False)])
def test_only_drr_masks_and_only_in_training_and_afresh_each_step(patients, kind, training, masks):
    model = untrained(kind, patients, mask_rate=0.5)
    batch, network = model.prepare(patients), model.network.train(training)
    assert torch.equal(network(batch), network(batch)) != masks


def parameters(kind, codes, outputs, **chosen):
    settings = DRRSettings.checked(drr_preset(kind.__name__.lower(), outputs == 1) | chosen)
    with torch.device("meta"):
        network = DiagnosisNetwork(codes, outputs, settings, kind.reasoning)
    return sum(weight.numel() for weight in network.parameters())


def test_chet_has_the_published_number_of_parameters():
    assert (parameters(Chet, 4880, 4880), parameters(Chet, 4880, 1)) == (2_121_904, 675_185)


@pytest.mark.parametrize(
    ("codes", "outputs", "chosen", "millions"),
    [(4880, 4880, {}, 2.34), (4880, 1, {}, 0.85), (6100, 6100, {"hidden": 200}, 2.32), (6100, 1, {"hidden": 64}, 1.00)],
)
def test_drr_comes_close_to_the_published_number_of_parameters(codes, outputs, chosen, millions):
    assert parameters(DRR, codes, outputs, **chosen) / 1e6 == pytest.approx(millions, abs=0.06)


def test_shrinkage_pulls_the_codes_vectors_towards_zero(patients):
    sizes = []
    for shrinkage in 0, 1000:
        model = trainable_model("drr", load_settings(epochs=3, drr={"shrinkage": shrinkage}), Shape.of(patients))
        model.fit(patients, patients.take(slice(0)), seed=0)
        sizes.append(model.network.graph.present.norm())
    assert "settings" not in model.state()
    assert sizes[1] < 0.9 * sizes[0]


def test_the_graph_comes_from_the_stays_that_training_rows_read():
    stays = diagnosis_examples(sparse.csr_array([[1, 1, 0], [1, 0, 1]]), np.array([1, 1]))
    codes = CodeGraph.fit(stays.take(slice(1)), 0.01)
    assert codes.tokens.tolist() == [0, 1, 2]
    assert codes.graph.toarray().tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 0]]


def test_an_unknown_diagnosis_is_read_as_its_group_or_family_or_as_other_and_a_drug_not_at_all():
    concepts = diagnosis_examples(sparse.csr_array(np.ones((1, 6))), np.array([1])).graph.concepts
    tokens = np.array([[3, 5, 7], [0, 5, 7], [4, 6, 7], [4, 6, 8], [0, 0, 0], [3, 5, 7]])
    concepts = replace(concepts, tokens=tokens, relation=np.array([1, 1, 1, 1, 1, 3]))
    read = numbering(concepts, np.array([0, 3, 5, 7])).tocoo()
    assert (read.row.tolist(), read.col.tolist()) == ([0, 1, 2, 3, 4], [1, 2, 3, 0, 0])


def test_a_model_runs_on_a_graph_that_numbers_its_concepts_differently(patients):
    model, order = untrained(DRR, patients), np.random.default_rng(0).permutation(CODES)
    other = diagnosis_examples(patients.graph.matrix()[:, order].sorted_indices(), LENGTHS)
    concepts = replace(other.graph.concepts, tokens=patients.graph.concepts.tokens[order])
    other = replace(other, graph=replace(other.graph, concepts=concepts), output_concepts=other.output_concepts[order])
    np.testing.assert_allclose(*(model.logits(model.prepare(rows)) for rows in (patients, other)), atol=1e-4)


@every_form
def test_records_without_any_diagnosis_train_and_score(patients, kind, changes):
    blank = diagnosis_examples(sparse.csr_array((LENGTHS.sum(), CODES)), LENGTHS)
    model = trainable_model(kind.__name__.lower(), load_settings(epochs=1, drr=SMALL | changes), Shape.of(blank))
    model.fit(blank, blank, seed=0)
    for rows in blank, patients:
        assert np.isfinite(model.logits(model.prepare(rows))).all()


def test_the_direct_path_lifts_each_code_by_its_own_history():
    rows = diagnosis_examples(sparse.csr_array([[1, 1, 0, 0], [1, 0, 0, 0], [1, 0, 1, 0]]), np.array([3]))
    model = untrained(Chet, rows)
    path = model.network.repeats.requires_grad_(False)
    path.shared[:], path.own[:] = torch.tensor([100, 10, 3]), 0
    path.own[2, 0] = 1000
    assert path(torch.zeros(1, 4), model.prepare(rows).repeats).tolist() == [[113, 11, 1101, 0]]
