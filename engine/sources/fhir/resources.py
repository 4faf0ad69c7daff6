"""One pass over FHIR's files, and from it a flat table for each type of resource."""

import json
from functools import partial
from pathlib import Path, PurePosixPath

import duckdb

from engine.errors import DataError
from engine.limits import MAX_RESOURCE_BYTES
from engine.schema import MEASURED
from engine.sources.data_files import DataFile
from engine.sources.database import Database, file_list
from engine.sources.faults import explained
from engine.sources.fhir import elements
from engine.sources.fhir.completeness import refuse_incomplete
from engine.sources.fhir.ndjson import HELD, as_lines, line_with, malformed_line
from engine.sources.table import RawTable
from engine.sources.text_files import check_gzip
from engine.sources.times import zoned_values
from engine.sources.values import literal
from engine.terminology.tables import read_table

REFERRED_TO = ("Patient", "Organization", "Medication")
"""The types that can be opened, as empty tables, even when they are absent."""
_ADDRESS = r"^https?://(.*)/[A-Z]\w+/[^/]+$"
_SCRATCH = "(COMPRESSION lz4, ROW_GROUP_SIZE 16384, WRITE_BLOOM_FILTER false)"
_MACROS = r"""
    -- A year or a month alone stands for its last day.
    CREATE MACRO fhir_time(x, place) AS coalesce(
        CASE WHEN strlen(x) >= 20 AND x >= '17' AND x < '25' AND (suffix(x, 'Z') OR x[-6] IN ('+', '-'))
             THEN zoned_time(x)
             WHEN strlen(x) = 4 THEN try_cast(x || '-12-31' AS TIMESTAMP)
             WHEN strlen(x) = 7 THEN last_day(try_cast(x || '-01' AS DATE))::TIMESTAMP END,
        to_time(x, place, ''));

    -- A result may be coded as its panel too.
    CREATE MACRO best_loinc(codings) AS CASE WHEN len(codings) = 1 THEN codings[1] ELSE list_concat(
        [known FOR known IN codings IF list_contains(known_loincs(), known.code)],
        [single FOR single IN codings IF (single.display ILIKE '%panel%') IS NOT true], codings)[1] END;
"""


class Resources(RawTable):
    """The resources of one type. They lie in a scratch file, but messages name the user's."""

    def __init__(self, database: Database, name: str, files: list[DataFile]) -> None:
        flat = database.scratch / f"{name}.parquet"
        super().__init__(database, name, [DataFile(PurePosixPath(flat.name), flat)], "id")
        self.file, self.files, self.headers = f"the export ({name})", files, {}

    def locate(self, column: str, value: str, repeat: bool = False) -> str:
        return f"The {column.replace('_', ' ')} of a FHIR {self.name} in {line_with(self.files, value) or 'the export'}"

    def time(self, column: str) -> str:
        return f"fhir_time({self.raw(column)}, {self.place(column)})"

    def dated(self, column: str, where: str = "true") -> str:
        return f"(strlen({self.raw(column)}) <= 10)"


def open_resources(database: Database, by_table: dict[str, list[DataFile]]) -> dict[str, RawTable]:
    """Return a table for each type that is present. Its column `version` orders a resource's copies."""
    paths, files, envelopes = as_lines([file for files in by_table.values() for file in files], database.scratch)
    for path, name in paths.items():
        check_gzip(path, name, long_lines=True)
    _gather(database, paths)
    present = {name for (name,) in database.run("SELECT DISTINCT type FROM resources")} & elements.ELEMENTS.keys()
    if "Encounter" not in present:
        raise DataError("The FHIR files hold no Encounter, so there are no stays. Export that type too.")
    refuse_incomplete(database, envelopes)
    tests = (test for kind in MEASURED for test in read_table("measurements")[kind].values())
    loincs = [code for test in tests for code in test.get("loinc", [])]
    database.run(f"CREATE MACRO known_loincs() AS {loincs}; {_MACROS} {_home_macro(database)} {elements.MACROS}")
    database.together([partial(_flatten, name) for name in {*present, *REFERRED_TO}])
    tables: dict[str, RawTable] = {name: Resources(database, name, files) for name in sorted(present)}
    for name, column in {"Encounter": "period_start", "Observation": "effective"}.items():
        if name in tables:
            database.set_clock(zoned_values(f"SELECT {column} AS x FROM {tables[name].rows}"))
    return tables


def _gather(database: Database, paths: dict[Path, str]) -> None:
    """Make the view `resources`: each with its `id`, its `url` in a bundle, and the `scope` of its references."""
    whole, inner = (database.scratch / f"{name}.parquet" for name in ("resources", "contained"))
    objects = f"read_ndjson_objects({file_list(list(paths))}, maximum_object_size = {MAX_RESOURCE_BYTES})"
    with explained(database, "A FHIR file"):
        try:
            database.run(f"""
                COPY (
                    SELECT head[1] AS type, head[3] AS url, json::VARCHAR AS json,
                           coalesce(head[2], regexp_replace(head[3], '^urn:\\w+:|.*/', ''), md5(json)) AS id,
                           contains(json, '"contained"') AS holds
                    FROM (SELECT json, json_extract_string(json, ['resourceType', 'id', 'fullUrl']) AS head
                          FROM {objects})
                    WHERE head[1] IN {(*HELD, "Bundle")}
                ) TO {literal(str(whole))} {_SCRATCH}""")
        except duckdb.InvalidInputException as error:
            raise DataError(_malformed(str(error), paths)) from None
        database.run(f"""
            CREATE VIEW containers AS SELECT *, type || '/' || id AS scope FROM read_parquet({file_list([whole])});
            COPY (
                SELECT part ->> 'resourceType' AS type, scope || '#' || (part ->> 'id') AS id, scope,
                       part::VARCHAR AS json
                FROM (SELECT scope, unnest(json_extract(json, '$.contained[*]')) AS part FROM containers WHERE holds)
            ) TO {literal(str(inner))} {_SCRATCH};
            CREATE VIEW resources AS FROM containers UNION ALL BY NAME FROM read_parquet({file_list([inner])})""")
    if database.count("containers WHERE type = 'Bundle'"):
        raise DataError("An NDJSON file holds bundles among other resources. Put the bundles in a file of their own.")


def _home_macro(database: Database) -> str:
    """Return the macro `at_home`, which makes an address relative unless its server has no resource here."""
    database.run(f"CREATE MACRO server_of(url) AS nullif(regexp_extract(url, '{_ADDRESS}', 1), '')")
    named = "resources WHERE prefix(url, 'http')"
    servers = [literal(name) for (name,) in database.run(f"SELECT DISTINCT server_of(url) FROM {named}") if name]
    if len(servers) > 1 and database.count(
        f"(SELECT 1 FROM {named} GROUP BY type, id HAVING count(DISTINCT server_of(url)) > 1)"
    ):
        raise DataError(
            "The FHIR files come from several servers that use the same ids, so patients could be mixed up. "
            "Give the files of one server."
        )
    ours = f"server_of(url) IN ({', '.join(servers)})" if servers else "server_of(url) NOT NULL"
    return f"CREATE MACRO at_home(url) AS CASE WHEN {ours} THEN regexp_extract(url, '[^/]+/[^/]+$') ELSE url END;"


def _malformed(message: str, paths: dict[Path, str]) -> str:
    """Reword DuckDB's error about a line. Its own line number can be one too high."""
    path = next((path for path in paths if str(path.absolute()) in message), None)
    name = paths[path] if path else "a FHIR file"
    if "maximum_object_size" in message:
        return f"A resource in {name} is longer than the limit of {MAX_RESOURCE_BYTES:,} bytes. Leave out attachments."
    line = malformed_line(path) if path else None
    return f"{f'Line {line}' if line else 'A line'} of {name} is not one whole resource. Export or copy it again."


def _flatten(name: str, database: Database) -> None:
    flat, read = database.scratch / f"{name}.parquet", elements.ELEMENTS[name]
    with explained(database, f"A FHIR {name}"):
        database.run(f"""
            COPY (
                WITH parsed AS NOT MATERIALIZED (
                    SELECT type, id, url, scope, from_json(json, {literal(json.dumps(read.structure))}) AS r
                    FROM resources WHERE type = '{name}'
                )
                SELECT id, r.status, r.modifierExtension NOT NULL AS modified, {read.columns},
                       CASE WHEN r.deleted NOT NULL THEN 'deleted' ELSE concat(
                           try_cast(r.meta.lastUpdated AS TIMESTAMPTZ)::TIMESTAMP, ' ', lpad(r.meta.versionId, 20, '0'),
                           ' ', lpad(list_position({list(elements.LIFE_CYCLE)}, {read.status})::VARCHAR, 2, '0'))
                       END AS version
                FROM {read.rows}
            ) TO {literal(str(flat))} {_SCRATCH}""")
