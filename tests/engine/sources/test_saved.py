"""Workbooks, archives, other encodings and database tools' output give the clean result, or name the line."""

import gzip
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from engine.errors import DataError
from engine.sources import archives, fingerprint, read_labels, workbooks
from tests.engine.sources.hospital import BIG_ID, TIDY, mimic4, read, save, with_rows


def workbook(path, sheets, change=lambda book: None):
    """With times and measurements as typed cells, as Excel has them."""

    def cell(column, value):
        if pd.isna(value):
            return None
        if column.endswith("time"):
            return datetime.fromisoformat(value)
        is_number = column in ("age", "died", "stay_id", "value") and value.replace(".", "").isdigit()
        return float(value) if is_number else value

    book = openpyxl.Workbook()
    book.active["A1"] = "Notes on this export"
    for name, frame in sheets.items():
        sheet = book.create_sheet(name)
        for row in ["Cardiology"], [], list(frame):
            sheet.append(row)
        for row in frame.to_numpy():
            sheet.append(list(map(cell, frame, row)))
    change(book)
    path.parent.mkdir(exist_ok=True)
    book.save(path)
    return path


def zipped(path, folder):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/export/._admissions.csv", "x")
        for file in folder.iterdir():
            archive.write(file, f"../export/{file.name}" if file.stem == "patients" else f"export/{file.name}")
    return path


def times(tables, form, name="stays", column="admit_time"):
    return tables | {name: tables[name].assign(**{column: pd.to_datetime(tables[name][column]).dt.strftime(form)})}


def refusal(data, scratch):
    with pytest.raises(DataError) as error:
        read(data, scratch)
    assert BIG_ID not in str(error.value)
    return str(error.value)


def test_one_workbook_is_a_whole_export(tidy, tmp_path):
    book = workbook(tmp_path / "stays.xlsx", {name.title(): frame for name, frame in TIDY.items()})
    got = read(book, tmp_path)
    got.assert_same(tidy())
    assert got.records.provenance.ignored_files == ["stays.xlsx/Sheet"]
    assert got.records.provenance.fingerprints == fingerprint(book) != {}


def test_an_archive_of_any_formats_is_read_and_leaves_nothing(tidy, tmp_path):
    tables, folder, out = mimic4(TIDY), tmp_path / "export", tmp_path / "out"
    workbook(folder / "admissions.xlsx", {"Result 1": tables.pop("admissions")})
    save({"labevents": tables.pop("labevents")}, folder, ".txt", sep="\t", encoding="utf-16")
    save({"patients": tables.pop("patients")}, folder, ".parquet")
    archive = zipped(tmp_path / "export.zip", save(tables, folder, ".csv.gz"))
    out.mkdir()
    read(archive, out).assert_same(tidy("mimic4"))
    assert [path.name for path in out.iterdir()] == ["events.out"]
    assert "export.zip" not in fingerprint(tmp_path)  # it lies beside what was unpacked from it


def test_one_file_of_any_name_is_the_stays_and_its_cells_mean_what_they_show(tmp_path):
    stays = TIDY["stays"].assign(age=["90+", "> 89", "55", "55"], admission_type="ＵＲＧＥＮＴ")
    save({"cardiology 2020": stays}, tmp_path)
    alone = read(tmp_path / "cardiology 2020.csv", tmp_path).stays
    assert (alone["age"].tolist(), alone["unplanned"].tolist()) == ([90, 90, 55, 55], [True] * 4)

    def formats(book):
        book["labs"]["D5"], book["labs"]["F5"] = "LVEF", None
        book["labs"]["E5"], book["labs"]["E5"].number_format = 0.35, "0%"
        book["labs"]["C7"], book["labs"]["C7"].number_format = datetime(2020, 3, 4), "d/m/yy"

    got = read(workbook(tmp_path / "b.xlsx", {"stays": stays, "labs": TIDY["labs"]}, formats), tmp_path)
    assert sorted(got.of("12", "lab")["value"]) == [3.25, 35]
    assert got.of("21", "lab")["known_time"].tolist() == [pd.Timestamp("2020-03-04 23:59:59")]


@pytest.mark.parametrize(
    ("sheet", "cell", "value", "words"),
    [
        ("diagnoses", "C5", 389, "icd_code of b.xlsx (sheet diagnoses), in row 5, has a code stored as a number"),
        ("stays", "D6", "#REF!", "discharge_time of b.xlsx (sheet stays), in row 6, has a value that is not a date"),
        ("stays", "A6", 9007199254740993, "patient_id of b.xlsx (sheet stays), in row 6, has ids that were rounded"),
        ("stays", "XFD9", 1, "limit of 1,048,576 rows or 2,000 columns, in row 9"),
    ],
)
def test_a_cell_that_a_spreadsheet_damaged_is_refused_by_its_row(sheet, cell, value, words, tmp_path):
    book = workbook(tmp_path / "b.xlsx", TIDY, lambda book: book[sheet].__setitem__(cell, value))
    assert words in refusal(book, tmp_path)


def test_rows_that_run_on_into_a_sheet_without_a_header_are_not_lost(tmp_path):
    save({"stays": TIDY["stays"]}, tmp_path)
    workbook(tmp_path / "labs.xlsx", {"a": TIDY["labs"]}, lambda book: book.create_sheet("b").append(list("123456")))
    assert "labs.xlsx (sheet b) has no header" in refusal(tmp_path, tmp_path)


def test_what_is_too_large_or_cannot_be_opened_is_refused_only_if_needed(tmp_path, monkeypatch):
    folder = save(with_rows(TIDY, labs="1,12,2020-01-03 06:00:00,Urea,1,\n" * 30_000), tmp_path / "export")
    archive, book = zipped(tmp_path / "export.zip", folder), workbook(tmp_path / "export.xlsx", TIDY)
    (folder / "old.zip").write_bytes(archive.read_bytes()[:-40])
    (folder / "labs.xls").write_text("x")
    (folder / "notes.xlsx").write_text("x")
    assert "labs.csv" in fingerprint(folder)
    assert "old.zip is damaged" in refusal(folder / "old.zip", tmp_path)
    assert "is no workbook" in refusal(folder / "notes.xlsx", tmp_path)
    assert "labs.xls is in a format that is not read" in refusal(folder / "labs.xls", tmp_path)
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_BYTES", 1000)
    assert "export.xlsx unpacks to more than the limit" in refusal(book, tmp_path)
    monkeypatch.setattr(archives, "_SMALL_BYTES", 1000)
    assert "200 times its size" in refusal(archive, tmp_path)


def test_encodings_and_a_database_tools_lines_give_the_clean_result(tmp_path):
    tables = with_rows(
        TIDY, medications="1,12,2020-01-03 06:00:00,Aspirin,PO\n" * 40_000 + "1,12,2020-01-03 06:00:00,Éther – 5 €,PO"
    )
    clean = read(save(tables, tmp_path / "clean"))
    folder = save(with_rows(tables, diagnoses="1,12,NULL,NULL\n1,12,n/a,"), tmp_path / "saved", encoding="cp1252")
    header, *rows = [
        "|".join(cell.ljust(20) for cell in row) for row in [list(TIDY["labs"]), *TIDY["labs"].fillna("NULL").values]
    ]
    rule = "+".join(["-" * 20] * 6)
    lines = [header, rule, *rows[:2], "", header, rule, *rows[2:], "", "(4 rows affected)", "", "Completion time: 0:01"]
    (folder / "labs.csv").write_text("\r\n".join(lines), encoding="utf-16")
    (folder / "stays.csv.gz").write_bytes(gzip.compress((folder / "stays.csv").read_bytes() + b"\n4 rows selected.\n"))
    (folder / "stays.csv").unlink()
    with (folder / "medications.csv").open("a") as file:
        file.write("(40004 rows)\n")
    clean.stays.loc[0, "codes_unclear"] = True  # its rows without a code could be of any diagnosis
    read(folder).assert_same(clean)


def test_each_column_settles_its_own_order_of_day_and_month(tidy, tmp_path):
    tables = times(times(TIDY, "%d/%m/%Y %H:%M"), "%m/%d/%Y %I:%M %p", column="discharge_time")
    read(save(times(tables, "%Y%m%d%H%M", "labs", "time"), tmp_path)).assert_same(tidy())


def test_dates_that_conflict_or_settle_nothing_are_refused_by_their_line(tmp_path):
    unsettled = save(times(TIDY, "%d/%m/%Y", "medications", "time"), tmp_path / "a")
    assert "time of medications.csv, on line 2, has a date in which either" in refusal(unsettled, tmp_path)
    both = save(with_rows(times(TIDY, "%d/%m/%Y"), stays="2,2,01/25/2020,,0,,,,,"), tmp_path / "b")
    assert "line 3, has a date with the day first, and stays.csv, on line 6, one with" in refusal(both, tmp_path)
    swapped = TIDY["stays"].assign(admit_time=["2020-02-01", "20/01/2020", "2020-04-03", "2020-07-06"])
    assert "line 3, has a date left as text" in refusal(save(TIDY | {"stays": swapped}, tmp_path / "c"), tmp_path)


def test_a_refusal_names_the_shard_and_counts_every_line(tmp_path):
    noted = TIDY["labs"].assign(note="two\nlines")
    save({"stays": TIDY["stays"], "labs-1": noted, "labs-2": noted.replace("2020-01-20 09:00:00", "soon")}, tmp_path)
    assert "time of labs-2.csv, on line 7, has" in refusal(tmp_path, tmp_path)
    stays = save({"stays": TIDY["stays"].assign(died=["0", "0", "maybe", "0"])}, tmp_path / "b", ".parquet")
    assert "died of stays.parquet, in row 3, does not" in refusal(stays, tmp_path)


def test_a_label_file_may_be_saved_in_the_same_ways(tmp_path):
    labels = pd.DataFrame({"subject_id": ["1", "2"], "prediction_time": ["2020-01-02", "2020-01-25"]})
    clean = read_labels(save({"a": labels}, tmp_path) / "a.csv")
    save(times({"b": labels}, "%d.%m.%Y", "b", "prediction_time"), tmp_path / "b", ".txt", encoding="utf-16")
    for path in workbook(tmp_path / "c.xlsx", {"c": labels}), zipped(tmp_path / "b.zip", tmp_path / "b"):
        pd.testing.assert_frame_equal(read_labels(path), clean)
