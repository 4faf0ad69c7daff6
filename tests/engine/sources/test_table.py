"""Files as they are really saved give the clean file's result, or a message naming the file, column and cause."""

import gzip

import pandas as pd
import pytest

from engine.errors import DataError
from tests.engine.sources.hospital import BIG_ID, TIDY, meds, mimic3, mimic4, read, save, with_rows


def changed(name, column, change, tables=TIDY):
    return tables | {name: tables[name].assign(**{column: change(tables[name][column])})}


def rewrite(folder, change):
    for path in folder.glob("*.csv"):
        path.write_bytes(change(path.read_text()).encode())
    return folder


def test_a_european_spreadsheet_reads_like_the_clean_file(tidy, tmp_path):
    tables = changed("labs", "value", lambda values: values.str.replace(r"^(\d+)\.", r"\1,", regex=True))
    tables = {
        name: frame.replace(r"^(\d{4})-(\d\d)-(\d\d) (\d\d:\d\d):00", r"\3.\2.\1 \4", regex=True)
        .assign(note='said "no; thanks"\nthen left')
        .rename(columns=lambda column: f" {column.replace('_', ' ').title()}")
        for name, frame in tables.items()
    }
    save(tables, tmp_path, sep=";")

    def decorate(text):
        blank = ";" * text.partition("\n")[0].count(";")
        return f"\ufeffWard report{blank}\n\n{text}\n{blank}\n\n".replace("\n", "\r\n")

    got = read(rewrite(tmp_path, decorate), date_order="dmy")
    got.assert_same(tidy())
    assert got.count("No patient") == len(TIDY)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "Ward report\n" + text.replace("\n", "\r\n"),
        lambda text: '"Ward\nreport"\n' + text,
        lambda text: text.replace("\n", "\r\n", 2) + "  \n",
    ],
    ids=["title with another line end", "title on two lines", "mixed line ends and a line of spaces"],
)
def test_hand_edited_files_lose_no_rows(change, tidy, tmp_path):
    read(rewrite(save(TIDY, tmp_path), change)).assert_same(tidy())


def test_any_letter_case_nesting_compression_and_shards_are_found(tidy, tmp_path):
    folder, t = tmp_path / "o'clock [1]" / "year=2020", mimic4(TIDY)
    save({"core/Admissions": t.pop("admissions")}, folder, ".CSV")
    save({"PATIENTS.csv/PATIENTS": t.pop("patients")}, folder, ".tsv", sep="\t")
    labs, drugs = t.pop("labevents"), t.pop("prescriptions")
    save({"labevents-000": labs[:2], "labevents-001": labs[2:].iloc[:, ::-1]}, folder, ".csv.gz")
    save({"prescriptions/a": drugs[:1], "prescriptions/b": drugs[1:]}, folder, ".parquet")
    save(t | {"__MACOSX/admissions": labs, "icu/chartevents": labs}, folder / "data", ".csv.gz")
    read(folder).assert_same(tidy("mimic4"))


def test_dotted_padded_codes_and_float_ids_read_like_the_clean_file(tidy, tmp_path):
    tables = changed("diagnoses", "icd_code", lambda codes: " " + codes.str[:3].str.lower() + "." + codes.str[3:] + " ")
    tables = changed("diagnoses", "icd_version", lambda versions: "ICD-" + versions + "-CM", tables)
    tables = changed("procedures", "icd_code", lambda codes: codes.str[:2] + "." + codes.str[2:], tables)
    tables = changed("labs", "stay_id", lambda ids: (ids + ".0").fillna("NULL"), tables)
    tables = changed("stays", "patient_id", lambda ids: ids + " ", tables)
    tables = changed("stays", "discharge_time", lambda times: times.fillna("9999-12-31 00:00:00"), tables)
    read(save(tables, tmp_path)).assert_same(tidy())


def test_typed_parquet_reads_like_text(tidy, tmp_path):
    tables = meds(TIDY)
    types = {"subject_id": "int64", "hadm_id": "float64", "time": "datetime64[ns]", "numeric_value": "float32"}
    tables["data/train/0"] = tables["data/train/0"].astype(types)
    read(save(tables, tmp_path, ".parquet")).assert_same(tidy("meds"))


def test_ids_keep_their_leading_zeros(tmp_path):
    more = "01,12,2020-01-02 10:00,2020-01-03 10:00,0,50,F,,,"
    assert read(save(with_rows(TIDY, stays=more), tmp_path)).stays["subject_id"].tolist()[:2] == ["01", "1"]


def _refused(tables, folder, *words, suffix=".csv", **options):
    save(tables, folder, suffix, **options)
    with pytest.raises(DataError) as error:
        read(folder)
    assert all(word in str(error.value) for word in words), error.value
    assert BIG_ID not in str(error.value)


@pytest.mark.parametrize("code", ["38", "38.9", "4280.0", "3.00E+04305"])
def test_codes_that_a_spreadsheet_took_for_numbers_are_refused(code, tmp_path):
    _refused(
        with_rows(TIDY, diagnoses=f"1,12,{code},9"), tmp_path, "diagnoses.csv, on line 7", "ICD code", "leading zeros"
    )


def test_lost_zeros_are_noticed_through_the_dictionary(tmp_path):
    tables = mimic3(changed("diagnoses", "icd_code", lambda codes: codes.str.lstrip("0")))
    tables["D_ICD_DIAGNOSES"] = pd.DataFrame({"ICD9_CODE": ["0389", "4280"], "LONG_TITLE": ["Septicemia", "CHF"]})
    _refused(tables, tmp_path, "DIAGNOSES_ICD.csv", "leading zeros")


def test_codes_stored_as_numbers_are_refused(tmp_path):
    tables = changed("procedures", "icd_code", lambda codes: codes.astype(int))
    _refused(tables, tmp_path, "procedures.parquet", "icd_code", "leading zeros", suffix=".parquet")


def test_rounded_ids_are_refused(tmp_path):
    _refused(with_rows(TIDY, stays="9.0072E+15,1,2020-01-01,,0,,,,,"), tmp_path / "a", "patient_id", "rounded")
    floats = changed("stays", "patient_id", lambda ids: ids.astype(float))
    _refused(floats, tmp_path / "b", "stays.parquet", "patient_id", "too large", suffix=".parquet")


def test_two_decimal_marks_in_one_column_are_refused(tmp_path):
    tables = changed("labs", "value", lambda _: ["3,25", "1.234", "4", "5"])
    _refused(tables, tmp_path, "labs.csv, on line 2", "commas and points", sep=";")


def test_a_missing_or_repeated_column_is_named(tmp_path):
    _refused(TIDY | {"stays": TIDY["stays"].drop(columns="died")}, tmp_path / "a", "stays.csv", "died")
    _refused(TIDY | {"labs": TIDY["labs"].drop(columns="patient_id")}, tmp_path / "b", "labs.csv", "patient_id")
    _refused(TIDY | {"labs": TIDY["labs"].assign(VALUE=1)}, tmp_path / "c", "labs.csv", "two columns named value")


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (f"{BIG_ID},23,2020-07-01,,0,55,M,a,b,c,d\n".encode(), "Line 6 of stays.csv"),
        (f"{BIG_ID},23,2020-07".encode(), "Line 6 of stays.csv.*cut short"),
        (f'{BIG_ID},23,2020-07-01,,0,55,M,a,b,"c\n'.encode(), "Line 6 of stays.csv.*quotation mark"),
        (b"1,12,2020-01-02,,0,,,,,\n" * 50_000 + b"1,12,2020-01-02,,0,,,,,home\r\n", "stays.csv mixes .* line ends"),
        (
            "1,12,2020-01-02,,0,,,,,café\n".encode() * 50_000 + "1,12,2020-01-02,,0,,,,,café\n".encode("cp1252"),
            "Line 50006 of stays.csv is not in the encoding",
        ),
    ],
    ids=["extra field", "cut short", "unclosed quote", "late change of line end", "encoding"],
)
def test_a_malformed_line_is_refused_without_quoting_it(ending, message, tmp_path):
    with (save(TIDY, tmp_path) / "stays.csv").open("ab") as file:
        file.write(ending)
    with pytest.raises(DataError, match=message) as error:
        read(tmp_path)
    assert BIG_ID not in str(error.value)
    assert error.value.__suppress_context__


def test_an_unclosed_quotation_mark_in_one_of_many_shards_loses_no_rows_in_silence(tmp_path):
    shards = {f"labs/{number}": TIDY["labs"] for number in range(20)}
    with (save({"stays": TIDY["stays"], "diagnoses": TIDY["diagnoses"]} | shards, tmp_path) / "labs/0.csv").open(
        "a"
    ) as file:
        file.write(
            '1,12,2020-01-03 06:00:00,Sodium,139,"mEq/L\n' + "1,12,2020-01-03 06:00:00,Sodium,139,mEq/L\n" * 500_000
        )
    with pytest.raises(DataError, match=r"Line 6 of .* quotation mark"):
        read(tmp_path)


def test_a_first_quoted_field_far_down_a_file_is_read(tmp_path):
    more = "1,12,2020-01-03 08:00:00,Aspirin,PO\n" * 70_000 + '1,12,2020-01-03 08:00:00,"Insulin, regular",SC'
    got = read(save(with_rows(TIDY, medications=more), tmp_path))
    assert "insulin, regular" in got.of("12", "medication")["code"].tolist()


@pytest.mark.parametrize("rows", [1, 50_000])
def test_a_truncated_gzip_is_refused_and_leaves_the_last_events_alone(rows, tmp_path):
    data, out = save(TIDY, tmp_path / "data"), tmp_path / "out"
    text = (data / "labs.csv").read_text() + "".join(f"1,12,2020-01-03 06:00,Urea,{n},\n" for n in range(rows))
    (data / "labs.csv").unlink()
    (data / "labs.csv.gz").write_bytes(gzip.compress(text.encode())[:-20])
    out.mkdir()
    (out / "events.out").write_text("earlier")
    with pytest.raises(DataError, match=r"labs\.csv\.gz is damaged or was cut short"):
        read(data, out)
    assert [(path.name, path.read_text()) for path in out.iterdir()] == [("events.out", "earlier")]


def test_a_truncated_parquet_file_is_refused(tmp_path):
    file = save(TIDY, tmp_path, ".parquet") / "labs.parquet"
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(DataError, match=r"labs\.parquet is damaged"):
        read(tmp_path)
