"""A morning's export is checked with models, and against a list, that stored nothing for the purpose."""

import shutil

import pandas as pd
import pytest

from engine import api
from engine.analysis.reference_risks import share_caught
from engine.errors import DataError
from engine.study.reader import Study
from tests.engine.mornings import DAYS, tables_of
from tests.engine.sources.hospital import save


def test_a_list_of_format_2_is_compared_with_the_export_that_replaces_it(format2, tmp_path, capsys):
    ward = shutil.copytree(format2 / "morning", tmp_path / "ward")
    options = {"as_of": Study(ward).manifest.as_of.time, "task": "next-diagnoses", "jobs": 1}
    api.predict(format2 / "trained", format2 / "new-records", browse=ward, **options)
    assert "has lost 1 of the 1 inpatients of the list" in " ".join(capsys.readouterr().err.split())


def test_older_models_refuse_missing_deaths_and_stopped_labs(format2, past_study, mornings, tmp_path):
    tables = tables_of(mornings, DAYS[0])
    labs = tables["labs"][tables["labs"]["time"] < DAYS[0] - pd.Timedelta(days=3)]
    data = save(tables | {"labs": labs, "deaths": tables["deaths"][:0]}, tmp_path / "export")
    for models, task in (past_study, "readmission"), (format2 / "shared", "death-or-readmission"):
        with pytest.raises(DataError, match=r"(?s)deaths gives no deaths.*labs stops"):
            api.predict(models, data, as_of=DAYS[0], task=task, jobs=1)


def test_an_older_list_says_that_it_lacks_what_the_top_n_caught(format2):
    morning = api.open_study(format2 / "morning")
    assert "older release" in share_caught(morning, next(iter(morning.tasks)), 0.2).reason
