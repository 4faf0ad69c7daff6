from collections import Counter, defaultdict
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from engine.analysis.companions import often_with
from engine.config import Settings
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.graph.cooccurrence import cooccurrence


def of_every_pair(stays, threshold):
    return cooccurrence(sparse.csr_array(stays), threshold, np.arange(len(stays)), min_patients=1)


def counted(stays, threshold):
    """The graph by counting, as {source: {target: share}}."""
    beside = defaultdict(Counter)
    for codes in stays:
        for source, target in permutations(codes, 2):
            beside[source][target] += 1
    kept = {i: {j: n for j, n in row.items() if n / row.total() >= threshold} for i, row in beside.items()}
    return {i: {j: n / sum(row.values()) for j, n in row.items()} for i, row in kept.items()}


@pytest.mark.parametrize("threshold", [0, 0.05, 0.2])
def test_the_graph_is_what_counting_pairs_gives(threshold):
    stays = np.random.default_rng(0).random((60, 20)) < np.geomspace(0.7, 0.01, 20)
    expected = np.zeros((20, 20))
    for source, row in counted([np.flatnonzero(stay) for stay in stays], threshold).items():
        expected[source, list(row)] = list(row.values())
    np.testing.assert_allclose(of_every_pair(stays, threshold).toarray(), expected, rtol=1e-6)


def test_a_rare_code_points_to_a_common_one_but_not_back():
    graph = of_every_pair([[1, 1, 0]] * 9 + [[1, 0, 1]], 0.2)
    assert graph.toarray().tolist() == [[0, 1, 0], [1, 0, 0], [1, 0, 0]]


def test_a_share_equal_to_the_threshold_stays_and_a_repeated_code_counts_once():
    graph = of_every_pair([[1, 1, 0]] * 3 + [[1, 0, 5]], 0.25)
    assert graph.toarray()[0].tolist() == [0, 0.75, 0.25]


@pytest.mark.parametrize("stays", [np.zeros((0, 3)), np.eye(3)])
def test_codes_that_never_meet_have_no_edges(stays):
    graph = of_every_pair(stays, 0.01)
    assert (graph.shape, graph.nnz) == ((3, 3), 0)


def test_a_study_shows_the_heaviest_edges_among_its_training_patients(past_study):
    rows = pd.concat([past_study.rows(task) for task in past_study.tasks])
    coded = past_study.timeline.diagnoses[np.unique(rows.query("split == 'train'")["stay"])].toarray()
    source, codes = int(coded.sum(axis=0).argmax()), past_study.codes
    expected = counted([np.flatnonzero(stay) for stay in coded], 0.01)[source]
    by_key = {f"{codes['system'][j]}:{codes['code'][j]}": (codes["name"][j], share) for j, share in expected.items()}

    shown = often_with(past_study, [source, source, int((codes["kind"] == "lab").argmax())], 3)
    assert shown["source"].tolist() == [source] * 3
    assert shown["weight"].tolist() == pytest.approx(sorted(expected.values(), reverse=True)[:3])
    for edge in shown.itertuples():
        assert by_key[edge.target_key] == (edge.target_name, pytest.approx(edge.weight))
    assert often_with(past_study, [], 3).dtypes.equals(shown.dtypes)


def diagnoses(*codes):
    return pd.DataFrame({"kind": "diagnosis", "system": "ICD9", "code": codes, "name": codes})


def test_new_patients_see_only_pairs_that_enough_training_patients_had():
    enough = MIN_GROUP_PATIENTS
    stays = pd.DataFrame(
        [(patient, "train", [1, 1, 0, 0]) for patient in range(enough)]
        + [(stay % (enough - 1), "train", [1, 0, 1, 0]) for stay in range(3 * enough)]
        + [(enough + patient, "test", [1, 0, 0, 1]) for patient in range(enough)],
        columns=["patient", "split", "coded"],
    )
    origin = SimpleNamespace(
        memory={},
        has_patients=True,
        manifest=SimpleNamespace(files={}),
        settings=Settings.checked({}),
        tasks=["any"],
        rows=lambda task: stays.assign(stay=stays.index),
        codes=diagnoses("4280", "5859", "042", "4019"),
        timeline=SimpleNamespace(
            diagnoses=sparse.csr_array(stays["coded"].tolist()), patient=stays["patient"].to_numpy()
        ),
    )
    shown = often_with(SimpleNamespace(origin=origin, codes=diagnoses("V000", "4280")), [0, 1], 5)
    assert shown.to_numpy().tolist() == [[1, "ICD9:5859", "5859", 1]]
