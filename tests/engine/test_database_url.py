import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine import api
from engine.cli import main
from engine.database_url import PASSWORD_VARIABLE, DatabaseUrl, located, without_password
from engine.errors import SettingsError

PLAIN = "postgresql://reader@db:5432/warehouse?schema=cdm,vocabulary&sslmode=require"


@pytest.mark.parametrize(
    "text",
    [
        "postgres://reader:a%2Fb+c@db:5432/warehouse?schema=cdm&schema=vocabulary&sslmode=require",
        "POSTGRESQL+psycopg://reader@db:5432/warehouse?password=a/b+c&sslmode=require&schema=cdm,%20vocabulary",
        "jdbc:postgresql://db:5432/warehouse?user=reader&password=a%2Fb%2Bc&currentSchema=cdm,vocabulary&sslmode=require",
    ],
)
def test_the_usual_spellings_mean_the_same(text, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "not used")
    url = located(text)
    assert (str(url), without_password(text)) == (PLAIN, PLAIN)
    assert url.for_driver() == "postgresql://reader:a%2Fb%2Bc@db:5432/warehouse?sslmode=require"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.text("@:/?&=#%; ", max_size=2), min_size=1, max_size=3).map(lambda signs: "Qz".join(["", *signs, ""])),
    st.sampled_from(["postgresql://u:{}@db/x", "postgresql://u@db/x?password={}", "postgresql://db:1?sslpassword={}"]),
    st.sampled_from([str, lambda text: quote(text, safe="")]),
    st.sampled_from([str, Path]),
)
def test_no_part_of_a_password_is_ever_shown(password, form, encoding, given_as):
    data = given_as(form.format(encoding(password)))
    try:
        shown = f"{(url := located(data))} {url!r}"
    except SettingsError as error:
        shown = str(error)
        assert given_as is Path or encoding is str
    assert "Qz" not in shown + without_password(str(data)) + without_password(f"--out={data}")


@pytest.mark.parametrize(
    "arguments",
    [
        ["URL"],
        ["inspect", "folder", "URL"],
        ["inspect", "folder", "--sample=URL"],
        ["inspect", "--data", "URL"],
        ["predict", "URL", "study", "--out", "risks.csv"],
        ["inspect", "host=127.0.0.1 password=Qz"],
        ["inspect", "reader:Qz@127.0.0.1/x"],
    ],
)
def test_a_mistyped_command_does_not_quote_the_password(arguments, monkeypatch, capfd):
    typed = [argument.replace("URL", "postgresql://u:Qz@127.0.0.1/x") for argument in arguments]
    monkeypatch.setattr(sys, "argv", ["heartgraph", *typed])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("JOBLIB_TEMP_FOLDER", "unused")
    with pytest.raises(SystemExit) as stopped:
        main()
    assert stopped.value.code
    assert "Qz" not in f"{capfd.readouterr()} {stopped.value} {sys.argv}"


def test_a_url_in_the_place_of_a_study_is_not_quoted():
    with pytest.raises(SettingsError, match=r"^A study is a folder, and this is a database's URL\. Give the study"):
        api.predict("postgresql://u:Qz@127.0.0.1/x", "study")


def test_paths_stay_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "password=none").mkdir()
    for path in "C:/records", "password=none", "export.csv":
        assert located(path) == Path(path)
    assert without_password("tcp://127.0.0.1:8786") == "tcp://127.0.0.1:8786"
    (tmp_path / "a.db").touch()
    assert located("sqlite:///a.db") == DatabaseUrl("sqlite", "a.db")
    for slashes in "//", "///":
        assert located(f"sqlite:{slashes}{tmp_path}/a.db") == DatabaseUrl("sqlite", f"{tmp_path}/a.db")
