"""What reading the records found, and how much of them the model knows."""

import math
from collections.abc import Sequence

import pandas as pd

from engine.analysis.publication import WITHHELD
from engine.evaluation.masking import is_small
from engine.graph.evidence import MOSTLY_KNOWN
from engine.research.blocks import Blank, Block, Table, cautions, formatted
from engine.research.estimates import count_or_suppressed
from engine.schema import Finding
from engine.study.manifest import Coverage
from engine.study.reader import Study


def _share(share: float) -> str:
    """A percentage, rounded down so that 100% means all."""
    return f"{math.floor(round(share * 1000, 6)) / 10:.1f}%"


def _finding_cells(findings: pd.DataFrame) -> pd.DataFrame:
    issues = findings["Found"] + " · " + findings["Table"]
    return findings.assign(Found=issues, Rows=findings["Rows"].map(count_or_suppressed)).drop(columns="Table")


def findings_table(title: str, findings: Sequence[Finding], masked: bool = False) -> Block:
    if not findings:
        return Blank(title, "None.")
    ordered = sorted(findings, key=lambda finding: -finding.rows)
    table = pd.DataFrame(
        [(finding.issue, finding.rows, finding.table, finding.rule) for finding in ordered],
        columns=["Found", "Rows", "Table", "What is done"],
    )
    table["Rows"] = table["Rows"].astype("Int64").mask(is_small(table["Rows"]) & masked)
    return Table(title, table, WITHHELD if table["Rows"].hasnans else "", _finding_cells)


def coverage_table(coverage: Sequence[Coverage], caption: str = "", masked: bool = False) -> Table:
    table = pd.DataFrame(
        [(kind.kind.capitalize(), kind.known_share, kind.group_share, kind.links) for kind in coverage],
        columns=["Kind", "Concept known", "Code group known", "Links"],
    )
    table["Links"] = table["Links"].astype("Int64").mask(is_small(table["Links"]) & masked)
    layout = formatted({"Concept known": _share, "Code group known": _share, "Links": count_or_suppressed})
    return Table("How much of the records the model knows", table, caption, layout)


def known_concepts(study: Study) -> list[Block]:
    caption = (
        f"Shares of the links to concepts. A concept is known if {study.settings.min_patients} or more "
        "training patients had it. A rarer one counts through its code group, such as its ICD category."
    )
    unknown = ", ".join(kind.kind for kind in study.manifest.coverage if kind.known_share < MOSTLY_KNOWN)
    caution = f"Most records of these kinds are unknown to the model: {unknown}. Its risks may miss what they say."
    return [*cautions([caution] if unknown else []), coverage_table(study.manifest.coverage, caption, study.masked)]


def findings(study: Study) -> list[Block]:
    provenance = study.manifest.provenance
    applied = [finding for finding in provenance.findings if finding.rows]
    absent = f"These tables were absent, so nothing from them is used: {', '.join(provenance.absent_tables)}."
    set_aside = [finding for finding in applied if finding.set_aside]
    kept = [finding for finding in applied if not finding.set_aside]
    return [
        *cautions([absent] if provenance.absent_tables else []),
        findings_table("Rows set aside", set_aside, study.masked),
        findings_table("Rows kept under a rule", kept, study.masked),
    ]
