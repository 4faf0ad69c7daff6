"""A registry's stays and dates are stand-ins, which no page or file may speak of."""

import re

import numpy as np
import pandas as pd
import pytest

from dashboard.navigation import VIEWS
from engine import api
from engine.study.reader import Study
from tests.dashboard.driving import saved, turn_to, words
from tests.engine.sources.test_registry import REGISTRY

INVENTED = (
    r"(?i)[^\n]{0,50}(?:\b(?:stays?|admissions?|admitted|discharged?|in hospital|220\d-\d|[a-z]{3} 220\d)\b)[^\n]{0,50}"
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("registry"), np.random.default_rng(0)
    ef = rng.integers(15, 60, 500)
    death, lost = rng.exponential(ef**2 / 4), rng.uniform(0, 1200, 500)
    rows = {"id": np.arange(500), "follow_up": np.minimum(death, lost).round(), "event": (death < lost).astype(int)}
    pd.DataFrame(rows | {"age": 50 + ef % 9, "ef": ef, "nyha": ef % 4}).to_csv(folder / "cohort.csv", index=False)
    (folder / "mapping.toml").write_text(REGISTRY)
    return folder


@pytest.fixture(scope="module")
def study(once, data):
    options = {"members": 2, "epochs": 1, "text_model": "none", "jobs": 1}
    return Study(once("registry-study", lambda path: api.train(data, path, **options)))


def invented(text):
    return re.findall(INVENTED, text.replace("Stay graph", ""))


def test_no_page_speaks_of_a_stay_or_a_date(app, study):
    dead = study.stays.dropna(subset="patient_death").iloc[0]
    page = app("patient", study, dead["subject_id"])
    days = (dead["patient_death"] - dead["admit_time"]).days
    assert f"Died on day {days} after baseline" in words(page)
    said = {"summary": re.sub(r"(?s)<style.*?</style>|<[^>]*>", "", saved(page, "Printable summary")[1])}
    said |= {view: words(turn_to(page, view)) for view in VIEWS if view != "next_diagnoses"}
    assert not {view: invented(text) for view, text in said.items() if invented(text)}


def test_a_new_patient_has_no_follow_up(app, study, data, tmp_path):
    pd.read_csv(data / "cohort.csv").drop(columns=["follow_up", "event"]).head(30).to_csv(tmp_path / "cohort.csv")
    api.predict(study, tmp_path / "cohort.csv", mapping=data / "mapping.toml", browse=tmp_path / "new", jobs=1)
    assert "No follow-up is recorded." in words(app("patient", Study(tmp_path / "new"), "3"))


def test_no_file_speaks_of_a_stay_or_a_date(study, data, tmp_path):
    for name in "risks.csv", "risks.ndjson":
        api.predict(study, data, tmp_path / name, jobs=1)
    api.report(study, tmp_path / "report.html")
    texts = {file.name: file.read_text() for file in tmp_path.iterdir() if file.is_file()}
    texts["report.html"] = re.sub(r"(?s)<(style|script).*?</\1>|<[^>]*>", "\n", texts["report.html"])
    texts["captions"] = "\n".join(block.caption for block in api.exhibits(study).values())
    assert "baseline" in texts["report.html"] and "Encounter" not in texts["risks.ndjson"]
    assert not {name: invented(text) for name, text in texts.items() if invented(text)}
