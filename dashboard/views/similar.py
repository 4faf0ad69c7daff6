"""The held-out patients whom the model finds most like this one, and what happened to them."""

import pandas as pd
import streamlit as st

from dashboard import access
from dashboard.components.focus import open_patient, pick_focus
from dashboard.components.tables import pick_row
from engine.clinic.similar import similar_patients
from engine.study.reader import Study
from engine.wording import counted, per_100
from engine.wording.plain import person

MOST = 10


def show(study: Study) -> None:
    focus = pick_focus(study, "Similar patients")
    table = similar_patients(study, focus.task, focus.show_risk().row, MOST)
    if table.empty:
        st.info("The trained study has no other held-out patient with a known outcome to compare with.")
        return
    access.record(study, None, "similar patients")
    st.markdown(f"It happened to **{table['label'].sum():.0f} of the {counted(len(table), 'patient')}** most alike.")
    readable = pd.DataFrame(
        {
            "Patient": table["subject_id"],
            "Outcome": table["label"].map({1: "◆ It happened", 0: "○ It did not"}),
            "Risk": [f"{per_100(risk)} in 100" for risk in table["risk"]],
            "Likeness": table["similarity"],
            "Who": list(map(person, table["age"], table["sex"])),
            "Diagnoses in common": table["shared"],
        }
    )
    likeness = st.column_config.NumberColumn(format="%.2f", help="From -1 (opposite) to 1 (alike, to the model).")
    clicked = pick_row(readable.loc[:, (readable != "").any()], "similar", MOST, column_config={"Likeness": likeness})
    here = not study.manifest.scored
    if here and clicked is not None:
        other = table.iloc[clicked]
        open_patient(other["subject_id"], (other["stay"], other["prediction_time"]))
    st.caption(
        "Likeness is how close two records are inside the network, so it reflects what matters to this prediction. "
        "The model never trained on these patients. So few outcomes illustrate a risk; they do not estimate it. "
        + ("Click a patient to open them." if here else "They belong to the trained study, and cannot be opened here.")
    )
