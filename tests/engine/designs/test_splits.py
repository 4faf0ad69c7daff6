from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from engine.cohort.catalogue import offered_tasks
from engine.cohort.designs import assign_folds
from engine.cohort.designs import testing as leaving_out
from engine.cohort.rows import usable
from engine.config import load_settings
from engine.config.split_choices import FoldChoice
from engine.errors import DataError, SettingsError
from engine.training.splitting import Splitter


def divided(timeline, config=None, **options):
    settings = load_settings(config, population="all", **options)
    splitter, task = Splitter.of(settings, {}), offered_tasks(settings)["readmission"]
    cohort = splitter.cohort(timeline, task, splitter.split(timeline, task))
    splitter.require_enough(timeline, cohort)
    assert cohort.flow[-1].rows == usable(cohort.rows).sum()
    return cohort


def stays_in(timeline, cohort, split):
    return timeline.records.stays.iloc[cohort.rows["stay"].iloc[cohort.rows_in(split)]]


def test_the_split_has_a_seed_of_its_own(timeline):
    usual, moved, kept = (divided(timeline, **seeds).rows for seeds in ({}, {"seed": 1}, {"seed": 1, "split_seed": 0}))
    assert usual.equals(kept)
    assert not usual.equals(moved)
    assert moved.equals(divided(timeline, split_seed=1).rows)


def test_nobody_who_was_at_the_test_site_trains_and_only_stays_there_are_judged(timeline):
    cohort, stays = divided(timeline, split="Site: st  mary"), timeline.records.stays
    assert set(stays_in(timeline, cohort, "test")["site"]) == {"St Mary"}
    assert not stays_in(timeline, cohort, "train")["subject_id"].isin(stays.query("site == 'St Mary'").subject_id).any()
    assert cohort.flow[-1].rows < cohort.flow[-2].rows


def test_a_split_file_is_read_as_a_spreadsheet_saves_it(timeline, tmp_path):
    lines = [f"P{number:03};{' Test' if number < 30 else 'TRAIN'}" for number in range(200)]
    (tmp_path / "mine.csv").write_text(
        "\r\n".join(["Our split", "Subject_ID;Split", *lines, lines[0], ";"]), "utf-8-sig"
    )
    (tmp_path / "study.toml").write_text('split = "mine.csv"')
    cohort = divided(timeline, tmp_path / "study.toml")
    train, test = (stays_in(timeline, cohort, split)["subject_id"] for split in ("train", "test"))
    assert test.max() < "P030" <= train.min() < train.max() < "P200"
    assert cohort.flow[-1].rows < cohort.flow[-2].rows


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["P001,train", "P002,test", "P001,test"], r"in both train and test \(1 of them\)"),
        (["P001,train", "P002,test", "P003,valid"], "line 4, is neither train nor test"),
        (["P001,train", "P002,test", "P003,"], "lacks a subject_id or a split in 1 of its rows"),
        (["P001,train", "P002,test", "Q3,test"], "1 of the 3 patients in split.csv have no stay"),
        (["P001,train"], "has no test patient"),
        (["P001,train", "P002,test"], "leaves too little for readmission"),
    ],
)
def test_a_faulty_split_file_is_refused(timeline, tmp_path, lines, message):
    (tmp_path / "split.csv").write_text("\n".join(["subject_id,split", *lines]))
    with pytest.raises(DataError, match=message):
        divided(timeline, split=tmp_path / "split.csv")


def test_a_split_that_the_records_cannot_give_is_refused(timeline):
    def changed(**parts):
        return replace(timeline, records=replace(timeline.records, **parts))

    shifted = changed(provenance=replace(timeline.records.provenance, dates="shifted"))
    for records, split, message in [
        (shifted, "time:2024-01-01", "needs real dates, and in these records they are shifted"),
        (timeline, "time:2030-01-01", "No patient was first admitted on or after 1 Jan 2030"),
        (timeline, "time:2023-08-20", "leaves too little for readmission: 0 patients to train on"),
        (timeline, "site:St Marys", "nearest in name: “St Mary”"),
        (changed(stays=timeline.records.stays.assign(site=None)), "site:North", "do not say at which site"),
        (timeline, "radnom", "no split file at radnom. Give --split random"),
    ]:
        with pytest.raises(DataError, match=message):
            divided(records, split=split)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "time:01/02/2024"}, "year first"),
        ({"split": "site:"}, "should be random, time:DATE"),
        ({"folds": 1}, "from 2 to 1000"),
        ({"folds": "hospitals"}, "from 2 to 1000"),
        ({"folds": 5, "split": "site:North"}, "--split and --folds would each choose"),
        ({"folds": 5, "protocol": "paper"}, "--folds and --protocol paper"),
        ({"split": "time:2024-01-01", "source_splits": True}, "--split and --source-splits"),
        ({"split": "time:2024-01-01", "sample": 100}, "later patients would change who trains"),
    ],
)
def test_a_design_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(**options)


def test_test_folds_hold_whole_patients_or_whole_sites(timeline):
    cohort, stays = divided(timeline, folds=3), timeline.records.stays

    def deal(choice):
        return pd.DataFrame(assign_folds(timeline, [cohort], FoldChoice.of(choice), 0, 2))

    folds, rows = deal(3), cohort.rows[usable(cohort.rows)]
    assert (folds.groupby(stays["subject_id"]).nunique() == 1).all(axis=None)
    assert (folds[0] != folds[1]).mean() > 0.5
    with_event = rows["stay"][rows["label"] > 0]
    assert np.ptp(stays["subject_id"][with_event].groupby(folds[0]).nunique().to_numpy()) <= 1

    for choice, count in ("sites", 4), ("sites:2", 2):
        fold = deal(choice)[0]
        assert (fold.groupby(stays["site"]).nunique().max(), fold.nunique()) == (1, count)
        training = leaving_out(timeline, (fold == 0).to_numpy()).of_stay == "train"
        assert not stays["subject_id"][training].isin(stays["subject_id"][fold == 0]).any()
    for choice, message in ("sites:5", "5 test folds cannot be made of 4 sites"), (999, "Give fewer --folds"):
        with pytest.raises(DataError, match=message):
            deal(choice)
