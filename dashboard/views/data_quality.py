"""Data quality: what reading the records found, what was done about it, and how much of them the model knows."""

import math

import pandas as pd
import streamlit as st

from dashboard.components.blocks import show_blocks
from engine.analysis.blocks import Blank, Block, Card, Cards, Table, Text
from engine.schema import Finding
from engine.study.reader import Study
from engine.study.results import MOSTLY_KNOWN


def _share(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(round(share * 1000, 6)) / 10:.1f}%"


def _findings(title: str, findings: list[Finding]) -> Block:
    if not findings:
        return Blank(title, "None.")
    ordered = sorted(findings, key=lambda finding: -finding.rows)
    data = pd.DataFrame(
        [(finding.issue, finding.rows, finding.table, finding.rule) for finding in ordered],
        columns=["Found", "Rows", "Table", "What is done"],
    )
    shown = data.assign(Found=data["Found"] + " · " + data["Table"], Rows=data["Rows"].map("{:,}".format))
    return Table(title, shown.drop(columns="Table"), data=data)


def _coverage(study: Study) -> list[Block]:
    coverage = study.manifest.coverage
    shares = ["Concept known", "Code group known"]
    data = pd.DataFrame(
        [(entry.kind.capitalize(), entry.known_share, entry.group_share, entry.links) for entry in coverage],
        columns=["Kind", *shares, "Links"],
    )
    shown = data.assign(**{name: data[name].map(_share) for name in shares}, Links=data["Links"].map("{:,}".format))
    caption = (
        f"Shares of the links from visits to concepts. A concept is known if {study.settings.min_patients} or more "
        "training patients had it. A rarer one counts through its code group, such as its ICD category."
    )
    table = Table("How much of the records the model knows", shown, caption, data)
    if unknown := ", ".join(entry.kind for entry in coverage if entry.known_share < MOSTLY_KNOWN):
        caution = f"Most records of these kinds are unknown to the model: {unknown}. Its risks may miss what they say."
        return [Text(caution, "caution"), table]
    return [table]


def show(study: Study) -> None:
    provenance = study.manifest.provenance
    found = [finding for finding in provenance.findings if finding.rows]
    clear = [finding for finding in provenance.findings if not finding.rows]
    set_aside = [finding for finding in found if finding.set_aside]
    cards = [
        Card("Files read", f"{len(provenance.fingerprints):,}", f"in the {provenance.source} layout"),
        Card("Stays kept", f"{len(study.visits):,}", f"of {study.visits['subject_id'].nunique():,} patients"),
        Card("Rows set aside", f"{sum(finding.rows for finding in set_aside):,}", "which no model sees"),
        Card("Checks that found something", f"{len(found):,}", f"of {len(provenance.findings):,}"),
    ]
    absent = f"These tables were absent, so nothing from them is used: {', '.join(provenance.absent_tables)}."

    st.title("Data quality")
    show_blocks(
        [
            Text("Untidy records are handled by fixed rules, and every row that a rule touched is counted here."),
            Cards(cards),
            *([Text(absent, "caution")] if provenance.absent_tables else []),
            *_coverage(study),
            _findings("Rows set aside", set_aside),
            _findings("Rows kept under a rule", [finding for finding in found if not finding.set_aside]),
        ]
    )
    with st.expander("Checks that found nothing"):
        show_blocks([_findings("Checks passed", clear)])
    with st.expander("Files read"):
        files = pd.DataFrame(provenance.fingerprints.items(), columns=["File", "SHA-256"])
        show_blocks([Table("Fingerprints", files, "The same fingerprint means the same file, byte for byte.")])
