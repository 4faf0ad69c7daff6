"""Which risks a study explains ahead, and what its lists say of the others."""

from engine.clinic import drivers
from engine.clinic.listed import NO_STORED_REASON, latest_predictions
from engine.clinic.present import HOME, IN_HOSPITAL
from engine.clinic.worklist import opening_query, worklist


def patients_of(study, task, rows):
    return set(study.stays["subject_id"].iloc[study.rows(task)["stay"].iloc[rows]])


def opening(study, task, where):
    return worklist(study, task, opening_query(study, task, where)).table.dropna(subset="risk")


def test_the_opening_rows_are_all_the_inpatients_and_the_riskiest_of_other_lists(demo_study, monkeypatch):
    monkeypatch.setattr(drivers, "RISKIEST", 5)
    for task, where, count in ("ward-round", IN_HOSPITAL, 1000), ("home-round", HOME, 5):
        rows, table = drivers.opening_rows(demo_study, task), opening(demo_study, task, where)
        assert len(table) > 10 and len(rows) <= len(table.head(count)) + 5
        assert patients_of(demo_study, task, rows) >= set(table["subject_id"].head(count))
        assert set(demo_study.scores(task).risk[rows]) >= set(table["risk"].head(count))


def test_a_study_stores_only_its_opening_rows_and_its_lists_say_so_of_the_rest(blend_study):
    stored = blend_study.explained_rows("ward-round")
    assert stored.tolist() == drivers.opening_rows(blend_study, "ward-round").tolist()
    table = latest_predictions(blend_study, "ward-round")
    explained = table["subject_id"].isin(patients_of(blend_study, "ward-round", stored))
    assert explained.any() and not explained.all()
    assert (table["reason"].eq(NO_STORED_REASON) == ~explained).all()
