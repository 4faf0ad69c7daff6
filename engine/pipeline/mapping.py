"""A first mapping of a data folder, written for its user to finish."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from engine.database_url import Data
from engine.errors import DatabaseError, DataError, SettingsError
from engine.pipeline.prepare import scratch_events
from engine.schema import MEASURED, Records, as_in_stay
from engine.sources import read_records
from engine.sources.mapping import drafting
from engine.sources.mapping.document import NAME, SourceMapping
from engine.sources.mapping.registry_draft import registry_text
from engine.sources.mapping.survey import samples_of
from engine.study.files import write_bytes
from engine.terminology.measurements import SYSTEM

_FEWEST_STAYS = 3
"""A test's name is copied only if so many stays have it, since a rare one may be a note about a patient."""


@dataclass(frozen=True)
class MappingDraft:
    file: Path
    found_by_itself: bool
    """Whether commands read it without `--mapping`."""
    guesses: int
    undecided: int


def unrecognised_tests(records: Records) -> pd.DataFrame:
    """List the codes of results that are no common measurement, or whose unit is not one of its."""
    codes = as_in_stay(records.codes)
    return codes[codes["kind"].isin(MEASURED) & (codes["system"] != SYSTEM)].drop_duplicates(["system", "code", "unit"])


def _draft_text(data: Data) -> str:
    """Write the draft. Records that can be read as they are need only names for their tests."""
    with scratch_events() as events_file:
        try:
            records = read_records(data, events_file, mapping=SourceMapping())
        except DatabaseError:
            raise
        except DataError:
            samples, unread = samples_of(data)
            return registry_text(samples, unread) or drafting.draft_text(samples, unread)
        tests = unrecognised_tests(records)
        events = records.scan(["stay", "code_id"], records.column("code_id").isin(tests.index.to_numpy())).to_table()
    stays = events.group_by("code_id").aggregate([("stay", "count_distinct")]).to_pandas().set_index("code_id")
    common = stays.index[stays["stay_count_distinct"] >= _FEWEST_STAYS]
    names = {
        code if name.endswith(f" {code}") else name for name, code in tests.loc[common, ["name", "code"]].to_numpy()
    }
    return drafting.tests_text(records.provenance.source, sorted(names))


def draft_mapping(data: Data, out: Path | None, overwrite: bool) -> MappingDraft:
    inside = data / NAME if isinstance(data, Path) and data.is_dir() else None
    beside = data.with_name(f"{data.name.partition('.')[0]}.toml") if isinstance(data, Path) and not inside else None
    file = out or inside or beside or Path(NAME)
    if file.suffix.lower() != ".toml" or file.is_dir():
        raise SettingsError(f"A mapping is a .toml file, and {file} is not one. Change --out.")
    if file.exists() and not overwrite:
        raise SettingsError(f"{file} exists. Give another file as --out, or replace it with --overwrite.")
    text = _draft_text(data)
    try:
        write_bytes(file, text.encode())
    except OSError as error:
        raise SettingsError(f"{file} cannot be written ({error.strerror}). Give another place as --out.") from None
    marked = text.count("  # guessed"), text.count(f"# {drafting.MARK}:")
    return MappingDraft(file, bool(inside and file.resolve() == inside.resolve()), *marked)
