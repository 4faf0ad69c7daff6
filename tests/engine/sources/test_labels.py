import numpy as np
import pandas as pd
import pytest

from engine.errors import DataError
from engine.sources import Conventions, read_labels
from tests.engine.sources.hospital import BIG_ID, save

EXPECTED = pd.DataFrame(
    {
        "subject_id": ["1", "1", BIG_ID],
        "prediction_time": np.array(["2020-01-02T10:00", "2020-02-01T10:00", "2020-03-04T00:00"], "datetime64[us]"),
        "label": np.array([1, 0, np.nan], np.float32),
    }
)


def test_parquet_shards_and_a_spreadsheet_give_the_same_labels(tmp_path):
    typed = EXPECTED.astype({"subject_id": "int64", "label": "boolean"}).rename(columns={"label": "boolean_value"})
    shards = save({"a": typed[2:], "b": typed[:2]}, tmp_path / "shards", ".parquet")
    pd.testing.assert_frame_equal(read_labels(shards), EXPECTED)
    (tmp_path / "l.csv").write_text(
        f"Subject_ID;Prediction_Time;Boolean_Value\n{BIG_ID};04/03/2020;\n;;\n"
        "1.0;01/02/2020 10:00;0\n1;2/1/2020 10:00;TRUE"
    )
    pd.testing.assert_frame_equal(read_labels(tmp_path / "l.csv", Conventions("dmy")), EXPECTED)


def test_times_alone_have_no_label(tmp_path):
    labels = read_labels(save({"times": EXPECTED.drop(columns="label")}, tmp_path) / "times.csv")
    pd.testing.assert_frame_equal(labels, EXPECTED.assign(label=np.float32("nan")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no label file"),
        ("subject_id,time\n1,2020-01-01", "no column named prediction_time"),
        ("subject_id,prediction_time,boolean_value\n", "no rows"),
        ("subject_id,prediction_time,boolean_value\n1,,1", "lacks .* in 1 of its rows"),
        (
            "subject_id,prediction_time,boolean_value\n1,2020-01-01,2",
            "boolean_value of l.csv, on line 2, .* neither yes nor no",
        ),
        ("subject_id,prediction_time,float_value\n1,2020-01-01,2.5", "boolean_value column"),
    ],
)
def test_an_unusable_label_file_is_explained(text, message, tmp_path):
    if text:
        (tmp_path / "l.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_labels(tmp_path / "l.csv")
