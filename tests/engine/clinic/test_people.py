import pandas as pd
import pytest

from engine.clinic.people import Match, match_patients, patients_called
from engine.clinic.query import Query, Sort
from engine.study.reader import Study

NAMES = [
    "Joanna Leeson",
    "Ann Lee",
    "Søren Kjær",
    "ŁUKASZ Đurić",
    "Siobhán O’Brien",
    "Anne-Marie Weiß",
    "İpek Işık",
    "王芳",
]
PEOPLE = pd.DataFrame({"name": NAMES, "subject_id": list("abcdefgh"), "record_number": "", "reason": ""})


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("soren kjaer", "Søren Kjær"),
        ("duric, lukasz", "ŁUKASZ Đurić"),
        ("O'Brien siobhan", "Siobhán O’Brien"),
        ("Siobha\u0301n OBrien", "Siobhán O’Brien"),
        ("anne marie weiss", "Anne-Marie Weiß"),
        ("ipek isik", "İpek Işık"),
        ("王芳", "王芳"),
        (" lee  ANN", "Ann Lee"),
    ],
)
def test_a_name_is_found_however_its_letters_and_punctuation_are_typed(typed, name):
    assert PEOPLE["name"][match_patients(PEOPLE, typed) == Match.EXACT].tolist() == [name]
    assert name in PEOPLE["name"][match_patients(PEOPLE, typed.split()[0][:5]) > Match.NONE].tolist()


@pytest.mark.parametrize("typed", ["", " ", "'", "-"])
def test_text_without_a_letter_names_nobody(typed):
    assert not match_patients(PEOPLE, typed).any()


def test_a_name_without_its_initial_wins_over_one_that_only_contains_it():
    table = PEOPLE.head(2).assign(name=["Joanna Leeson", "Ann B. Lee"], risk=[0.9, 0.1])
    assert Query(search="Ann Lee").ordered(table)["name"].tolist() == ["Ann B. Lee", "Joanna Leeson"]
    assert match_patients(table, "Lee").tolist() == [Match.PART] * 2
    assert Query(search="Ann Lee").ordered(table.head(0)).empty


def test_a_double_name_is_found_when_typed_as_one_word_but_letters_do_not_run_across_words():
    assert PEOPLE["name"][match_patients(PEOPLE, "annemarie") > Match.NONE].tolist() == ["Anne-Marie Weiß"]
    assert not match_patients(PEOPLE, "nalee").any()


def test_names_sort_as_they_are_typed():
    names = Sort("name", descending=False).apply(PEOPLE)["name"].tolist()
    assert names[2:5] == ["İpek Işık", "Joanna Leeson", "ŁUKASZ Đurić"]


def test_an_exact_name_is_listed_first_until_the_reader_sorts():
    table = PEOPLE.head(2).assign(risk=[0.9, 0.1], age=[80, 60])
    assert not Query(where="In hospital", search="Ann Lee").hidden(table)["by the search"].any()
    assert Query(search="Ann Lee").ordered(table)["name"].tolist() == ["Ann Lee", "Joanna Leeson"]
    assert Query(search="Ann Lee", sort=Sort("age")).ordered(table)["name"].tolist() == ["Joanna Leeson", "Ann Lee"]


def test_an_exact_name_wins_in_the_patient_box_but_not_over_a_namesake(demo_study):
    study = Study(demo_study.folder)
    ids = sorted(study.roster.index[:4])
    study.roster.loc[ids, "name"] = ["Joanna Zeeson", "Ann Zee", "Søren Zerg", "Soren Zerg"]
    assert patients_called(study, "Ann Zee") == [ids[1]]
    assert patients_called(study, "ann ze") == ids[:2]
    assert patients_called(study, "Soren Zerg") == ids[2:]
