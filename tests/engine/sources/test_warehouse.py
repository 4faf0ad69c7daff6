"""Records in a real database read as their files do, and the database has a good guest."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from threading import Event, Timer

import duckdb
import pandas as pd
import pytest

from benchmarks.browser import ROOT, free_port
from engine import api
from engine.database_url import PASSWORD_VARIABLE
from engine.errors import DatabaseError, DataError
from engine.sources import Conventions
from engine.sources.warehouse import dialects
from engine.sources.warehouse.connection import Connection
from tests.engine.mornings import DAYS, HOME, TRAINED, WARD
from tests.engine.sources.hospital import LAYOUTS, TIDY, read, save, table
from tests.engine.sources.warehouses import (
    ENCODED,
    PASSWORD,
    USUAL_TYPES,
    Hospital,
    certificate,
    read_url,
    relay,
    sqlite_of,
    tables_in,
)
from tests.experimenting import search

MANY_LABS = "INSERT INTO cdm.labs SELECT labs.* FROM cdm.labs, generate_series(1, 20000)"


@pytest.fixture
def empty(postgres):
    return Hospital.on(postgres)


@pytest.fixture
def clinic(empty):
    return empty.load(TIDY)


def assert_same(got, files):
    got.assert_same(files)
    assert got.records.provenance.findings == files.records.provenance.findings
    assert got.records.provenance.ignored_columns == files.records.provenance.ignored_columns


def refusal(url, scratch, **options):
    with pytest.raises(DatabaseError) as raised:
        read_url(url, scratch, **options)
    message = str(raised.value)
    assert not re.search(r"\n|\. [A-Z]|Tr0ub", message), "It should be one sentence, without the password."
    return message


@pytest.mark.parametrize("layout", ["clinic", "mimic3", "omop"])
def test_each_layout_is_recognised_and_reads_as_its_files(layout, empty, tidy, tmp_path):
    tables = LAYOUTS[layout](TIDY)
    for url in empty.load(tables).url("schema=CDM"), sqlite_of(tables, tmp_path / "records.db"):
        assert_same(read_url(url, tmp_path), tidy(layout))


def test_a_database_file_needs_no_url(tidy, tmp_path):
    tables = LAYOUTS["meds"](TIDY)
    sqlite_of({"data": tables["data/train/0"], "codes": tables["metadata/codes"]}, tmp_path / "a b#.sqlite")
    assert_same(read_url(tmp_path / "a b#.sqlite", tmp_path), tidy("meds"))
    with duckdb.connect(tmp_path / "records.duckdb") as database:
        for name in TIDY:
            database.from_csv_auto(save({name: TIDY[name]}, tmp_path) / f"{name}.csv").to_table(name)
        database.execute("ALTER TABLE procedures ALTER icd_code TYPE TEXT; CREATE TABLE notes (body TEXT)")
    assert_same(read_url(tmp_path / "records.duckdb", tmp_path), tidy())


def test_real_mimic_across_schemas_reads_as_its_files(empty, real, real_data, tmp_path):
    tables = tables_in(real_data / "mimic4-demo")
    empty.load({"labevents": tables.pop("labevents")}, "labs", USUAL_TYPES | {"ref_range_.*": "real"})
    empty.load(tables, "mimiciv_hosp")
    assert_same(read_url(empty.url(), tmp_path), real("mimic4-demo"))


@pytest.mark.parametrize(
    "types",
    [
        {},
        {"patient_id|stay_id|age|icd_version": "numeric(20, 2)", "died": "boolean", ".*time": "timestamp(0)"},
        {"sex": "sex", "unit|test": "varchar(20)", ".*time": "moment"},
        {"stay_id|age|icd_version|died": "real", "icd_code|sex|unit|test": "char(12)", ".*time": "timestamptz"},
    ],
)
def test_column_types_change_nothing(types, empty, tidy, tmp_path):
    empty.run(f"ALTER DATABASE {empty.name} SET DateStyle = 'SQL, DMY'")
    empty.run("CREATE TYPE sex AS ENUM ('M', 'F'); CREATE DOMAIN moment AS timestamp")
    assert_same(read_url(empty.load(TIDY, types=types).url(), tmp_path), tidy())


def test_times_with_a_zone_go_on_the_hospitals_clock(empty, tidy, tmp_path):
    empty.run(f"ALTER DATABASE {empty.name} SET TimeZone = 'America/New_York'")
    empty.load(TIDY, types={"admit_time|time": "timestamptz", "discharge_time": "timestamp"})
    empty.run("UPDATE cdm.stays SET discharge_time = 'infinity' WHERE discharge_time IS NULL")
    got = read_url(empty.url(), tmp_path)
    got.assert_same(tidy())
    assert got.records.provenance.time_zone == "America/New_York"
    empty.run(f"ALTER DATABASE {empty.name} SET TimeZone = 'UTC'")
    read_url(empty.url(), tmp_path, conventions=Conventions(time_zone="America/New_York")).assert_same(tidy())


def test_dates_and_empty_text_read_as_in_a_file(empty, tmp_path):
    dated = {
        name: frame.assign(**{column: frame[column].str[:10] for column in frame.filter(like="time")})
        for name, frame in TIDY.items()
    }
    empty.load(dated, types={".*time": "date"}).run("UPDATE cdm.labs SET stay_id = '' WHERE stay_id IS NULL")
    assert_same(read_url(empty.url(), tmp_path), read(save(dated, tmp_path)))


def test_sqlite_may_mix_types_in_a_column(tidy, tmp_path, monkeypatch):
    monkeypatch.setattr(dialects.SQLite, "batch_size", {"adbc.sqlite.query.batch_rows": "1"})
    url = sqlite_of(TIDY, tmp_path / "records.db", {"value|patient_id": "numeric", "stay_id|died": "real"})
    assert_same(read_url(url, tmp_path), tidy())


def test_codes_stored_as_numbers_are_refused(clinic, tmp_path):
    clinic.run("ALTER TABLE cdm.procedures ALTER icd_code TYPE numeric USING icd_code::numeric")
    for url in clinic.url(), sqlite_of(TIDY, tmp_path / "records.db", {"icd_code": "string"}):
        with pytest.raises(DataError, match=r"Column icd_code of \S+, in row \d, is stored as numbers"):
            read_url(url, tmp_path)


def test_only_the_needed_tables_and_columns_are_selected(clinic, tidy, tmp_path):
    clinic.run(
        "ALTER TABLE cdm.labs ADD note text; CREATE TABLE cdm.salaries (amount int)",
        "CREATE TABLE cdm.labs_2019 AS TABLE cdm.labs; CREATE SCHEMA data; CREATE TABLE data.other (code text)",
        f"REVOKE ALL ON cdm.labs, cdm.salaries, cdm.labs_2019, data.other FROM {clinic.name}",
        f"GRANT SELECT ({', '.join(TIDY['labs'])}) ON cdm.labs TO {clinic.name}",
    )
    got = read_url(clinic.url(), tmp_path)
    got.assert_same(tidy())
    assert got.records.provenance.ignored_files == ["cdm.labs_2019", "cdm.salaries", "data.other"]
    assert got.records.provenance.ignored_columns == {"labs": ["note"]}


def test_schemas_are_chosen_in_the_url(clinic, tidy, tmp_path):
    clinic.load({"labs": TIDY["labs"]}, "other").run("ALTER TABLE cdm.labs SET SCHEMA public")
    with pytest.raises(DataError, match=r"twice, as other.labs and public.labs.*\?schema="):
        read_url(clinic.url(), tmp_path)
    read_url(clinic.url("schema=cdm,other"), tmp_path).assert_same(tidy())
    assert "no schema named cmd (it has cdm, other, public)" in refusal(clinic.url("schema=cmd"), tmp_path)


def test_another_schemas_table_does_not_stand_in_for_a_forbidden_one(clinic, tmp_path):
    clinic.load({"labs": TIDY["labs"][:1]}, "staging").run(f"REVOKE ALL ON cdm.labs FROM {clinic.name}")
    with pytest.raises(DataError, match=r"twice, as cdm.labs and staging.labs"):
        read_url(clinic.url(), tmp_path)


def test_an_empty_table_leaves_the_policies_of_others_in_force(clinic, tmp_path):
    clinic.run(
        "DELETE FROM cdm.procedures; ALTER TABLE cdm.labs ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY ours ON cdm.labs USING (patient_id = 1)",
    )
    shown = TIDY | {"procedures": TIDY["procedures"][:0], "labs": TIDY["labs"][:3]}
    assert_same(read_url(clinic.url(), tmp_path), read(save(shown, tmp_path)))


@pytest.mark.parametrize(("yes", "no"), [("true", "false"), ('"t"', '"f"'), ("1", "0")])
def test_a_mapping_may_spell_a_boolean_as_its_export_does(yes, no, empty, tidy, tmp_path):
    labs = pd.concat([TIDY["labs"].assign(cancelled="0"), TIDY["labs"].assign(value="9", cancelled="1")])
    stays = TIDY["stays"].assign(sex=TIDY["stays"]["sex"].map({"F": "0", "M": "1"}))
    tables, types = TIDY | {"labs": labs, "stays": stays}, {"cancelled|sex": "boolean"}
    (mapping := tmp_path / "ward.toml").write_text(
        f'labs.skip.cancelled = {yes}\nstays.sex = {{ column = "sex", values = {{ {yes} = "M", {no} = "F" }} }}'
    )
    urls = [empty.load(tables, types=types).url()]
    if yes != '"t"':  # SQLite keeps a boolean as 1 or 0
        urls.append(sqlite_of(tables, tmp_path / "records.db", types))
    for url in urls:
        got = read_url(url, tmp_path, mapping=mapping)
        got.assert_same(tidy())
        assert got.records.provenance.unmapped == []


def test_names_stay_names_from_the_draft_to_the_reading(empty, tidy, tmp_path, monkeypatch):
    name, header, schema = 'adm"; DROP TABLE x; --', "Patient \"ID'{0}$1);--", 'a"b c'
    tables = {name: TIDY["stays"].rename(columns={"patient_id": header}), "dx": TIDY["diagnoses"]}
    empty.load(tables, schema, {}).run('CREATE VIEW "a""b c".broken AS SELECT 1 / (random() * 0)::int AS nothing')
    monkeypatch.chdir(tmp_path)
    for url in empty.url('schema=a"b c'), sqlite_of(tables, tmp_path / "records.db", {}):
        draft = api.map(url, overwrite=True)
        text = draft.file.read_text()
        assert (draft.file.resolve(), draft.found_by_itself) == (tmp_path / "mapping.toml", False)
        assert ("broken could not be read" in text) == url.startswith("postgres")
        assert tomllib.loads(text)["stays"]["file"] == name
        assert "Tr0ub" not in text
        draft.file.write_text(re.sub(r'patient_id = "\?"', lambda _: f"patient_id = '''{header}'''", text))
        pd.testing.assert_frame_equal(read_url(url, tmp_path, mapping=draft.file).stays, tidy().stays)


def test_a_mapping_names_views_with_or_without_their_schema(clinic, tidy, tmp_path):
    clinic.run('CREATE SCHEMA ward; CREATE MATERIALIZED VIEW ward."STAYS" AS TABLE cdm.stays; DELETE FROM cdm.stays')
    mapping = tmp_path / "ward.toml"
    columns = "\n".join(f'{column} = "{column}"' for column in TIDY["stays"])
    mapping.write_text(f'[stays]\nfile = "ward.stays"\n{columns}')
    pd.testing.assert_frame_equal(read_url(clinic.url(), tmp_path, mapping=mapping).stays, tidy().stays)
    mapping.write_text(f'[stays]\nfile = "stayz"\n{columns}')
    with pytest.raises(DataError, match=r"has no table or view named stayz\. Did you mean"):
        read_url(clinic.url(), tmp_path, mapping=mapping)


def while_fetching(monkeypatch, action):
    """Do something once the stays have been fetched, and before the labs are."""
    batches = Connection.batches

    def interrupted(connection, query):
        if '"labs"' in query:
            action()
        return batches(connection, query)

    monkeypatch.setattr(Connection, "batches", interrupted)


def test_a_load_during_the_reading_is_not_seen(clinic, tidy, tmp_path, monkeypatch):
    def load():
        clinic.run("UPDATE cdm.labs SET stay_id = 99")
        with pytest.raises(subprocess.CalledProcessError):  # which no snapshot would hide
            clinic.run("SET lock_timeout = 50; TRUNCATE cdm.labs")

    while_fetching(monkeypatch, load)
    assert_same(read_url(clinic.url(), tmp_path), tidy())


def test_nor_is_one_in_sqlite(tidy, tmp_path, monkeypatch):
    url = sqlite_of(TIDY, tmp_path / "records.db")
    with closing(sqlite3.connect(tmp_path / "records.db", isolation_level=None)) as loader:
        loader.execute("PRAGMA journal_mode = WAL")
        while_fetching(monkeypatch, lambda: loader.execute("DELETE FROM labs"))
        assert_same(read_url(url, tmp_path), tidy())
        assert loader.execute("SELECT count(*) FROM labs").fetchall() == [(0,)]


RELOAD = "CREATE TEMP TABLE kept AS TABLE cdm.labs; TRUNCATE cdm.labs; INSERT INTO cdm.labs TABLE kept"


def test_a_table_reloaded_just_after_the_snapshot_is_not_empty(clinic, tidy, tmp_path, monkeypatch):
    lock, reloads = dialects.PostgreSQL._lock, [RELOAD]

    def late(connection, queries):
        connection.rows("SELECT 1")
        clinic.run(reloads.pop() if reloads else "")
        return lock(connection, queries)

    monkeypatch.setattr(dialects.PostgreSQL, "_lock", late)
    assert_same(read_url(clinic.url(), tmp_path), tidy())


def test_a_load_that_holds_a_table_is_waited_for_but_not_for_ever(clinic, tidy, tmp_path, monkeypatch):
    with clinic.session() as loader, loader.cursor() as cursor:
        for statement in f"BEGIN; {RELOAD}".split(";"):
            cursor.executescript(statement)
        with monkeypatch.context() as patch:
            patch.setattr(dialects, "PATIENCE", 0)
            assert "The table cdm.labs is locked" in refusal(clinic.url(), tmp_path)
        commit = Timer(1, cursor.executescript, ["COMMIT"])
        commit.start()
        assert_same(read_url(clinic.url(), tmp_path), tidy())
        commit.join()


def as_view(selected):
    return f"ALTER TABLE cdm.labs RENAME TO kept; CREATE VIEW cdm.labs AS SELECT {selected} FROM cdm.kept"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("REVOKE ALL ON cdm.labs FROM {role}", "cdm.labs may not be read by this role"),
        ("REVOKE ALL ON cdm.labs FROM {role}; GRANT SELECT (test) ON cdm.labs TO {role}", "cdm.labs may not be read"),
        ("CREATE SCHEMA s; ALTER TABLE cdm.labs SET SCHEMA s; REVOKE ALL ON SCHEMA s FROM {role}", "s.labs may not"),
        ("ALTER TABLE cdm.labs ENABLE ROW LEVEL SECURITY", "cdm.labs shows this role no rows"),
        (
            as_view("*").replace(" AS ", " WITH (security_invoker) AS ")
            + "; ALTER TABLE cdm.kept ENABLE ROW LEVEL SECURITY",
            "cdm.labs shows this role no rows",
        ),
        (as_view("patient_id, time, test, value::float8"), "cdm.labs could not be read"),
        (as_view("patient_id, time, test, nextval('n') AS value").replace(";", "; CREATE SEQUENCE n;"), "cdm.labs "),
    ],
)
def test_a_table_that_cannot_be_read_is_never_empty_or_absent(fault, words, clinic, tmp_path):
    clinic.run(fault.format(role=clinic.name), f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {clinic.name}")
    message = refusal(clinic.url(), tmp_path)
    assert words in message
    assert "0.01" not in message  # the value at which the view fails


def test_a_connection_lost_half_way_is_an_error(clinic, tmp_path):
    clinic.run(MANY_LABS)
    with relay(clinic.server.port, after=2_000_000, then=lambda: None) as port:
        assert "cdm.labs was not read to its end, as the connection was lost" in refusal(
            clinic.url(port=port), tmp_path
        )
    assert list(tmp_path.iterdir()) == []


def test_a_query_that_the_server_ends_half_way_is_an_error(clinic, tmp_path):
    clinic.run(
        as_view("*, generate_series(1, 9999) AS n").replace("VIEW cdm.labs", "VIEW cdm.many"),
        "CREATE VIEW cdm.labs AS SELECT * FROM cdm.many WHERE n < 9999 OR pg_cancel_backend(pg_backend_pid())",
    )
    assert "cdm.labs was not read to its end, as the server cancelled" in refusal(clinic.url(), tmp_path)


def test_each_failure_to_connect_is_one_sentence(clinic, tmp_path, monkeypatch):
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "none"))
    assert "refused the user or the password" in refusal(clinic.url(password="Tr0ub"), tmp_path)
    assert f"needs a password: put it in {PASSWORD_VARIABLE}" in refusal(clinic.url(password=""), tmp_path)
    assert "cannot be reached" in refusal(clinic.url(port=free_port()), tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "cannot be reached" in refusal(clinic.url("connect_timeout=1", port=silent.getsockname()[1]), tmp_path)
    assert 'database "other" does not exist' in refusal(clinic.url("dbname=other"), tmp_path)
    assert "SSL was required" in refusal(clinic.url("sslmode=require"), tmp_path)
    assert "does not know" in refusal(clinic.url("password=a&Tr0ub=c", password=""), tmp_path)
    assert 'opened: invalid sslmode value: "yes"' in refusal(clinic.url("sslmode=yes"), tmp_path)
    assert "driver that is not installed" in refusal(f"mssql://u:{ENCODED}@127.0.0.1:{free_port()}/x", tmp_path)
    assert "There is no database at" in refusal(f"sqlite:///{tmp_path}/none.db", tmp_path)
    assert "one of postgresql" in refusal(f"oracle://u:{ENCODED}@127.0.0.1:{free_port()}/x", tmp_path)
    (tmp_path / "text.db").write_text("No database. " * 99)
    assert "damaged" in refusal(f"sqlite:///{tmp_path}/text.db", tmp_path)
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    assert "pip install 'heartgraph[database]'" in refusal(clinic.url(), tmp_path)


def test_the_password_may_come_from_the_environment_the_drivers_file_or_the_query(clinic, tmp_path, monkeypatch):
    def connects(url):  # the schemas are listed only once the server has let us in
        return "it has cdm" in refusal(url, tmp_path)

    assert connects(clinic.url(f"password={ENCODED}&schema=none", password=""))
    (file := tmp_path / "pgpass").write_text(f"127.0.0.1:*:*:{clinic.name}:{PASSWORD}\n")
    file.chmod(0o600)
    monkeypatch.setenv("PGPASSFILE", str(file))
    assert connects(clinic.url("schema=none", password=""))
    file.unlink()
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    assert connects(clinic.url("schema=none", password=""))


def test_the_servers_certificate_is_checked(clinic, program, tmp_path):
    folder = clinic.server.folder
    for name in "server", "other":
        certificate(program("openssl"), folder / name)
    os.chown(folder / "server.key", folder.stat().st_uid, -1)
    clinic.run("ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf(), pg_sleep(0.3)")
    try:
        checked = f"schema=none&sslmode=verify-full&sslrootcert={folder}"
        assert "it has cdm" in refusal(clinic.url(f"{checked}/server.crt"), tmp_path)
        assert "certificate verify failed" in refusal(clinic.url(f"{checked}/other.crt"), tmp_path)
    finally:
        clinic.run("ALTER SYSTEM RESET ssl", "SELECT pg_reload_conf(), pg_sleep(0.3)")


def test_fingerprints_follow_what_is_read_in_any_order(clinic, tmp_path, monkeypatch):
    def fingerprints():
        return read_url(clinic.url(), tmp_path).records.provenance.fingerprints

    first = fingerprints()
    clinic.run("ALTER TABLE cdm.labs ADD note text DEFAULT 'new'; UPDATE cdm.labs SET unit = unit WHERE value = '4.5'")
    monkeypatch.setattr(dialects.PostgreSQL, "batch_size", {"adbc.postgresql.batch_size_hint_bytes": "1"})
    assert fingerprints() == first
    clinic.run("UPDATE cdm.labs SET value = CASE value WHEN '4.5' THEN '3.25' WHEN '3.25' THEN '4.5' ELSE value END")
    assert [name for name, fingerprint in fingerprints().items() if fingerprint != first[name]] == ["cdm.labs"]


def test_a_finished_search_is_known_by_what_was_read(simulated, tmp_path, capfd):
    tables = tables_in(simulated)
    url = sqlite_of({name: tables[name] for name in ("admissions", "patients", "diagnoses_icd")}, tmp_path / "a.db")

    def is_finished():
        search(url, tmp_path / "study", grid={"encoder": ["gin", "gcn"]}, epochs=1)
        return "already finished" in capfd.readouterr().err

    assert [is_finished(), is_finished()] == [False, True]
    with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as loader:
        loader.execute("DELETE FROM diagnoses_icd WHERE rowid = 1")
    assert not is_finished()


def test_a_registry_without_ids_is_another_in_another_order(tmp_path):
    rows = table("days,died,age\n10,1,70\n20,0,60\n30,0,65")
    (mapping := tmp_path / "registry.toml").write_text('[registry]\ndays = "days"\ndied = "died"\nage = "age"')
    one, other = (
        read_url(sqlite_of({"registry": rows[::step]}, tmp_path / f"{step}.db"), tmp_path, mapping=mapping)
        for step in (1, -1)
    )
    assert (one.stays["age"].tolist(), other.stays["age"].tolist()) == ([70, 60, 65], [65, 60, 70])
    assert one.records.provenance.fingerprints != other.records.provenance.fingerprints


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_while_fetching_leaves_no_records_and_no_query(stop, clinic, tmp_path):
    clinic.run(MANY_LABS)
    stalled, released = Event(), Event()
    with relay(clinic.server.port, after=2_000_000, then=lambda: stalled.set() or released.wait()) as port:
        command = [sys.executable, "-m", "engine", "inspect", clinic.url(port=port)]
        with subprocess.Popen(command, cwd=ROOT, env=os.environ | {"TMPDIR": str(tmp_path)}, stderr=-1) as process:
            assert stalled.wait(120)
            process.send_signal(stop)
            assert b"Tr0ub" not in process.communicate(timeout=30)[1]
        released.set()
    assert [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"] == []


def test_a_hospital_trains_and_lists_its_mornings_from_its_database(mornings, empty, tmp_path, capfd):
    def files_of(folder):
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def risks(study, data, **options):
        listed = api.predict(study, data, task=WARD, as_of=f"{DAYS[0]:%F}", jobs=1, **options).table
        return listed.drop(columns=["study", "scored_at"])

    for schema, day in {"earlier": TRAINED, "cdm": DAYS[0]}.items():
        empty.load(tables_in(mornings / f"{day:%F}" / "export"), schema, {".*time": "timestamp", "died": "boolean"})
    options = {"model": "logistic", "population": "all", "members": 2, "text_model": "none", "jobs": 1}
    study = api.train(empty.url("schema=earlier"), tmp_path / "study", task=[WARD, HOME], **options)
    today = risks(study, empty.url("schema=cdm"), out=tmp_path / "risks.csv", browse=tmp_path / "ward")
    pd.testing.assert_frame_equal(today, risks(mornings / "study", mornings / f"{DAYS[0]:%F}" / "export"))
    own = api.predict(study, empty.url("schema=earlier"), task=HOME, jobs=1).table
    assert {"train", "test"} <= set(own["split"])
    assert len(api.open_study(tmp_path / "ward").roster)
    api.share(study, tmp_path / "shared")

    written = files_of(tmp_path)
    empty.run(f"REVOKE ALL ON cdm.deaths FROM {empty.name}")
    with pytest.raises(DatabaseError, match=r"cdm\.deaths may not be read"):
        risks(study, empty.url("schema=cdm"), out=tmp_path / "risks.csv", browse=tmp_path / "ward")
    assert files_of(tmp_path) == written
    shown = "".join(capfd.readouterr())
    assert "Fetching rows" in shown
    assert not [content for content in (shown.encode(), *written.values()) if b"Tr0ub" in content]
