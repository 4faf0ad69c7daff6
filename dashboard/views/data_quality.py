"""Data quality: what reading the records found, what was done about it, and how much of them the model knows."""

import pandas as pd
import streamlit as st

from dashboard.components.blocks import show_blocks
from engine.analysis.publication import for_publication
from engine.research.blocks import Block, Card, Cards, Table, Text
from engine.research.quality import findings, findings_table, known_concepts
from engine.study.reader import Study


def _counted(study: Study) -> list[Block]:
    return [*known_concepts(study), *findings(study)]


def show(study: Study) -> None:
    provenance = study.manifest.provenance
    applied = [finding for finding in provenance.findings if finding.rows]
    clear = [finding for finding in provenance.findings if not finding.rows]
    set_aside = [finding for finding in applied if finding.set_aside]
    cards = [
        Card("Files read", len(provenance.fingerprints), ",.0f", f"in the {provenance.source} layout"),
        Card("Patients kept", len(study.stays), ",.0f")
        if study.is_registry
        else Card("Stays kept", len(study.stays), ",.0f", f"of {study.stays['subject_id'].nunique():,} patients"),
        Card("Rows set aside", sum(finding.rows for finding in set_aside), ",.0f", "which no model sees"),
        Card("Checks that found something", len(applied), ",.0f", f"of {len(provenance.findings):,}"),
    ]

    subject = {"study": study.name}
    st.title("Data quality")
    show_blocks(
        [
            Text("Untidy records are handled by fixed rules, and every row that a rule touched is counted here."),
            Cards(cards),
            *_counted(study),
        ],
        subject,
        lambda: _counted(for_publication(study)),
    )
    with st.expander("Checks that found nothing"):
        show_blocks([findings_table("Checks passed", clear)], subject)
    with st.expander("Files read"):
        files = pd.DataFrame(provenance.fingerprints.items(), columns=["File", "SHA-256"])
        caption = "The same fingerprint means the same file, byte for byte, or the same rows from a database."
        show_blocks([Table("Fingerprints", files, caption)], subject)
