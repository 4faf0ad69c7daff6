import numpy as np
import pandas as pd
import pytest

from engine.evaluation.curves import roc_curve
from engine.evaluation.masking import coarsened, safe_cuts, smoothed_histogram, withheld_groups


def rows(seed):
    """Patients with up to four rows each, and risks with ties."""
    generator = np.random.default_rng(seed)
    patients = np.arange(size := generator.integers(150, 900)).repeat(generator.integers(1, 2 + seed % 4, size))
    risks = generator.beta(2, 6, size)[patients].round(2 + seed % 3)
    return generator.random(size)[patients] < risks, risks, patients


def fewest(pools, labels, patients):
    return pd.Series(patients).groupby([pools, labels]).nunique().unstack(fill_value=0).min(axis=None)


@pytest.mark.parametrize("seed", range(8))
def test_no_step_of_a_curve_or_a_histogram_rests_on_a_few_patients(seed):
    labels, risks, patients = rows(seed)
    coarse = coarsened(labels, risks, patients)
    assert len(set(coarse)) > 1
    assert fewest(coarse, labels, patients) >= 11
    full, masked = (
        roc_curve(labels, drawn_risks, patients, 10_000).points.iloc[:, 1:] for drawn_risks in (risks, coarse)
    )
    assert len(masked.merge(full)) == len(masked)

    cuts = np.arange(1, 100) / 100
    kept = cuts[safe_cuts(labels, risks, patients, cuts)]
    assert len({(risks >= cut).sum() for cut in kept} - {0, len(risks)})
    assert fewest(np.searchsorted(kept, risks, side="right"), labels, patients) >= 11

    bins = smoothed_histogram(labels, risks, patients, 30)[["events", "non_events"]]
    pools = bins.groupby(bins.diff().ne(0).any(axis=1).cumsum()).sum().query("events + non_events > 0")
    assert pools.sum().tolist() == pytest.approx([labels.sum(), (~labels).sum()])
    assert pools.min(axis=None) > 10.99


@pytest.mark.parametrize(
    ("events", "withheld"),
    [([11, 20, 30], ""), ([10, 20, 30], "ab"), ([0, 20, 30], ""), ([6, 6, 30], "ab"), ([3, 3, 20, 30], "abc")],
)
def test_a_hidden_count_is_never_the_total_less_the_others(events, withheld):
    labels = np.concatenate([np.arange(50 + place) < count for place, count in enumerate(events)])
    group = np.concatenate([[name] * (50 + place) for place, name in enumerate("abcd"[: len(events)])])
    groups = {str(name): group == name for name in np.unique(group)}
    assert withheld_groups(labels, np.arange(len(labels)), groups) == list(withheld)
