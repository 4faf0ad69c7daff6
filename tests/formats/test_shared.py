"""A released study was trained with rare entries, which `share` drops."""

import re

import pytest

from engine import api
from engine.errors import StudyError
from engine.study.reader import Study
from tests.engine.pipeline.test_sharing import FEW, decoded, said


@pytest.mark.parametrize(("released", "name"), [("format1", "trained"), ("format2", "trained"), ("format2", "folds")])
def test_an_older_study_loses_its_rare_entries_and_says_what_that_costs(request, tmp_path, capsys, released, name):
    at = request.getfixturevalue(released)
    study, shared = Study(at / name), api.share(at / name, tmp_path / "shared")
    assert re.search(r"\d+ codes, .* were dropped.* moves the risks of .* by \d", said(capsys))
    assert shared.models_id != study.models_id and not shared.manifest.rare_entries

    events = study.records.events(0, len(study.stays)).to_pandas()
    events = events.assign(patient=study.timeline.patient[events["stay"]])
    common = study.codes[events.groupby("code_id")["patient"].nunique().reindex(study.codes.index) > FEW]
    assert len(shared.vocabulary.codes.merge(common)) == len(shared.vocabulary.codes) < len(study.vocabulary.codes)
    assert not re.search(r"feature_infos=.*\[|leaf_count", decoded(shared.folder)[0])

    options = {"allow_mismatch": True, "jobs": 1, "task": next(iter(study.tasks))}
    before, after = (api.predict(models, at / "new-records", **options).table for models in (study, shared))
    assert 0 < (before["risk"] - after["risk"]).abs().mean() < 0.02


def test_older_models_that_have_left_their_patients_are_not_shared_on(format2, tmp_path):
    with pytest.raises(StudyError, match="Share the study that trained them"):
        api.share(format2 / "morning", tmp_path / "shared")
