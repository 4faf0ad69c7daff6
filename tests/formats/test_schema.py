"""A released study, once migrated, holds exactly what today's code stores. So no default is ever filled in for it.

When one of these fails, what a study stores has changed: add the change to the last step in `engine/study/migrations`.
If that step's format has been released, begin the next one, and freeze studies of the released format as `1` does.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from engine import api, schema
from engine.experiments.ablation.effects import Ablation
from engine.experiments.logbook import logbooks
from engine.experiments.search.trials import Search
from engine.study import files
from engine.study.manifest import Manifest
from engine.study.migrations import FORMAT, Upgrade
from engine.study.reader import Study
from engine.study.settings import stored

STUDIES = ["trained", "scored", "paper", "clinic"]


def places(value, path=""):
    """Where each value lies in some JSON, such as ".settings.seqgnn.dim"."""
    if isinstance(value, dict):
        return {path}.union(*(places(inner, f"{path}.{key}") for key, inner in value.items()))
    return {path}.union(*(places(inner, path) for inner in value)) if isinstance(value, list) else {path}


def assert_same_places(migrated, today):
    migrated, today = places(migrated), places(today)
    assert not today - migrated, f"No migration gives old studies {sorted(today - migrated)[:9]}"
    assert not migrated - today, f"No migration renames or drops {sorted(migrated - today)[:9]}"


def test_every_released_format_has_frozen_studies():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    released = re.findall(r"Studies use format (\d+)", changelog[re.search(r"^## \d", changelog, re.M).start() :])
    frozen = {archive.parent.name for archive in Path(__file__).parent.glob("*/studies.tar.xz")}
    assert frozen >= {*released, *map(str, range(1, FORMAT))}


@pytest.mark.parametrize("name", STUDIES)
def test_a_migrated_manifest_has_every_field_and_setting_and_no_other(format1, name):
    migrated, study = (
        Upgrade.since(1).manifest(json.loads((format1 / name / files.MANIFEST).read_text()), format1 / name),
        Study(format1 / name),
    )
    assert_same_places(migrated, study.manifest.model_dump(mode="json") | {"settings": stored(study.settings)})


@pytest.mark.parametrize("kind", [Search, Ablation])
def test_a_migrated_experiment_has_every_field_of_its_setup(format1, kind):
    (logbook,) = logbooks(format1 / "trained", kind)
    content = json.loads((format1 / "trained" / "experiments" / f"{logbook.name}.json").read_text())
    assert_same_places(Upgrade.since(1).experiment(content)["setup"], logbook.read().setup.model_dump(mode="json"))


@pytest.fixture(scope="module")
def today(format1, once):
    options = {"tasks": ["readmission"], "models": ["logistic"], "population": "all", "text_model": "none", "jobs": 1}
    return Study(once("format-today", lambda path: api.train(format1 / "records", path, **options)))


def test_migrated_tables_have_the_columns_that_are_stored_today(format1, today):
    def columns(study):
        tables = {"stays": study.stays, "codes": study.codes, "rows": study.rows("readmission")}
        tables |= {"known codes": study.vocabulary.codes, "levels": study.vocabulary.levels}
        return {name: dict.fromkeys(table.columns) for name, table in tables.items()}

    old = Study(format1 / "trained")
    cross_fitted = columns(today)
    del cross_fitted["rows"]["fold"]  # fixed splits have none
    assert_same_places(columns(old), cross_fitted)
    assert old.records.events(0, 1).schema.types == schema.EVENTS.types


def test_settings_that_this_version_would_refuse_do_not_damage_a_study(today, tmp_path):
    folder = shutil.copytree(today.folder, tmp_path / "study")
    content = today.manifest.model_dump(mode="json")
    content["settings"] |= {
        "retired": 1,
        "models": ["absent-plug-in"],
        "max_visits": 999,
        "data_end": "2200-01-01T00:00:00",
    }
    entry = content["tasks"]["readmission"]
    entry["models"]["logistic"]["settings"] |= {"retired": 1}
    entry["models"]["absent-plug-in"] = entry["models"]["logistic"]
    (folder / files.MANIFEST).write_bytes(Manifest.model_validate(content).sealed())

    study = Study(folder)
    assert (study.settings.models, study.settings.max_visits) == (["absent-plug-in"], 999)
    assert study.settings.data_end.year == 2200
    assert (study.scores("readmission").risk == today.scores("readmission").risk).all()
