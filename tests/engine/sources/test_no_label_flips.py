"""Spoil a share of any coded field. Every label is then the same or absent, or the reading is refused."""

import copy
import random
from functools import cache

import pytest

from engine.errors import DataError
from engine.sources import unknowns
from tests.engine.sources.eventful import (
    as_fhir,
    concept,
    eventful_tables,
    labels_of,
    of_type,
    read_timeline,
    save_fhir,
)
from tests.engine.sources.hospital import LAYOUTS, save

TABLES = eventful_tables()
NONSENSE = ["ZQX", "k7", "q-42", "WRBL"]
COLUMNS = {
    "clinic": "stays.died stays.destination stays.admission_type stays.age diagnoses.icd_code diagnoses.icd_version",
    "clinic without marks": "stays.destination",
    "mimic4": "admissions.hospital_expire_flag admissions.discharge_location",
    "omop": "visit_occurrence.visit_concept_id visit_occurrence.discharged_to_source_value "
    "condition_occurrence.condition_source_value",
}
ELEMENTS = {
    "Encounter.class": lambda code: {"system": "urn:local", "code": code},
    "Encounter.status": str,
    "Encounter.priority": lambda code: concept(("urn:local", code)),
    "Encounter.hospitalization": lambda code: {"dischargeDisposition": concept(("urn:local", code))},
    "Condition.code": lambda code: concept(("urn:local", code)),
    "Condition.verificationStatus": lambda code: concept(("urn:local", code)),
}


def in_layout(layout):
    if layout == "clinic without marks":
        return TABLES | {"stays": TABLES["stays"].drop(columns="died")}
    return dict(LAYOUTS[layout](TABLES))


def fhir():
    """With a clinic visit and a cancelled admission after some discharges."""
    resources = as_fhir(TABLES)
    for number, stay in enumerate(of_type(resources, "Encounter")):
        if number % 4 == 0 and "home" in str(stay["hospitalization"]):
            day = stay["period"]["end"][:8] + "28"
            other = {key: stay[key] for key in ("resourceType", "subject", "class", "status")}
            other["period"] = {"start": f"{day}T09:00:00Z", "end": f"{day}T23:00:00Z"}
            change = {"status": "cancelled"} if number % 8 else {"class": {"code": "AMB"}}
            resources[f"other{number}"] = other | change | {"id": f"other{number}"}
    return resources


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    @cache
    def labels(layout):
        folder = tmp_path_factory.mktemp("clean")
        return labels_of(
            read_timeline(save_fhir(folder, fhir()) if layout == "fhir" else save(in_layout(layout), folder))
        )

    return labels


@pytest.fixture(autouse=True)
def no_limit(monkeypatch):
    """Most of these exports would be refused for their many unknowns, which would leave the labels untested."""
    monkeypatch.setattr(unknowns, "_TOLERATED_ROWS", 10**6)


def assert_no_flips(folder, expected, may_refuse=False):
    try:
        labels = labels_of(read_timeline(folder))
    except DataError:
        assert may_refuse
        return
    assert labels.items() <= expected.items(), sorted(labels.items() - expected.items())[:5]
    assert {0, 1} <= set(labels.values())


@pytest.mark.parametrize("empty", [True, False])
@pytest.mark.parametrize(("layout", "column"), [(name, column) for name in COLUMNS for column in COLUMNS[name].split()])
def test_no_label_flips_in_tables(layout, column, empty, clean, tmp_path):
    draw, tables, (table, name) = random.Random(f"{column}{empty}"), in_layout(layout), column.split(".")
    nonsense = ["7654321", "0"] if name.endswith("concept_id") else NONSENSE
    spoilt = [cell if draw.random() > 0.3 else None if empty else draw.choice(nonsense) for cell in tables[table][name]]
    tables[table] = tables[table].assign(**{name: spoilt})
    strict = name == "icd_version" or (not empty and name in ("died", "hospital_expire_flag", "age"))
    assert_no_flips(save(tables, tmp_path), clean(layout), may_refuse=strict)


@pytest.mark.parametrize("empty", [True, False])
@pytest.mark.parametrize("element", ELEMENTS)
def test_no_label_flips_in_fhir(element, empty, clean, tmp_path):
    draw, resources, (kind, name) = random.Random(f"{element}{empty}"), copy.deepcopy(fhir()), element.split(".")
    for resource in (resource for resource in of_type(resources, kind) if draw.random() < 0.3):
        resource.pop(name, None)
        if not empty:
            resource[name] = ELEMENTS[element](draw.choice(NONSENSE))
    assert_no_flips(save_fhir(tmp_path, resources), clean("fhir"))
