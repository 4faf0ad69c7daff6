from dataclasses import replace

from engine.cohort.catalogue import offered_tasks
from engine.cohort.splits import assign_splits
from engine.config import load_settings
from engine.pipeline.prepare import read_timeline
from engine.training.splitting import cohort_of


def test_the_drr_papers_sample_is_of_eligible_patients_and_only_for_training(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.cohort.splits._DRR_SAMPLE", 40)
    settings = load_settings(protocol="paper")
    timeline, task = read_timeline(simulated, settings, tmp_path / "events"), offered_tasks(settings)["next-diagnoses"]

    def drawn(sample, seed=0, outputs=None):
        splits = assign_splits(timeline.records.stays, load_settings(protocol="paper", seed=seed), "", task.paper)
        cohort = cohort_of(replace(timeline, sample=sample), task, splits, {}, outputs)
        rows = cohort.rows.query("in_population and label.notna()")
        assert (cohort.flow[-1].rows, cohort.flow[-1].patients) == (len(rows), len(rows))
        return cohort, set(timeline.patient[rows["stay"]])

    (papers, forty), (whole, everyone) = drawn(None), drawn(0)
    assert len(forty) == 40
    assert forty == drawn(None, seed=1)[1] < drawn(60)[1] < everyone == drawn(10**6)[1]
    assert papers.labels[papers.rows_in("train")].sum(axis=0).all()
    assert set(papers.outputs) < set(whole.outputs)
    assert drawn(40, outputs=papers.outputs)[1] == everyone
