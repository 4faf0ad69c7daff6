"""Edit the current stay and rerun the models. This is the only page that needs torch."""

import streamlit as st

from dashboard.components.focus import pick_focus
from dashboard.components.markup import show_piece
from dashboard.components.text import plain
from engine.clinic.edits import choices
from engine.clinic.risks import risk_of
from engine.study.reader import Study
from engine.wording import number, points

LARGEST = 1e9


def show(study: Study) -> None:
    focus = pick_focus(study, "What-if")
    before, offered = risk_of(study, focus.task, focus.row, False), choices(study, focus.task, focus.row)
    scope = f"{study.name} {focus.task} {focus.row}"  # edits never carry over to another prediction

    def choose(label: str, names: dict[str, str], hint: str) -> list[str]:
        return st.multiselect(label, names, format_func=names.__getitem__, placeholder=hint, key=f"{label} {scope}")

    left, right = st.columns([2, 3], gap="large")
    with left:
        removed = choose("Remove from this stay", offered.removable, "A diagnosis, drug, lab…")
        added = choose("Add to this stay", offered.addable, "Type to search")
        values = {
            key: st.number_input(
                plain(offered.measurable[key]),
                -LARGEST,
                LARGEST,
                float(number(offered.values[key])),
                step=0.1 if abs(offered.values[key]) < 20 else 1.0,
                format="%g",
                key=f"{key} {scope}",
            )
            for key in choose("Change a result", offered.measurable, "A lab, the age…")
            if key not in removed
        }
        if values:
            st.caption("The model reads results in bands, so a small change may do nothing.")
    with right:
        with st.spinner("Running the models…"):
            from engine.inference.whatif import Edit, what_if

            edits = [
                *(Edit(key, remove=True) for key in removed),
                *map(Edit, added),
                *map(Edit, values, values.values()),
            ]
            after = risk_of(study, focus.task, focus.row, False, what_if(study, focus.task, focus.row, edits))
        show_piece("before_and_after", before, after)
        change = round(after.risk - before.risk, 4)
        if not edits:
            st.markdown("Nothing is changed yet. Remove, add or alter something, and the models run again.")
        else:
            st.markdown(f"The risk moves by **{points(change)} in 100**." if change else "The risk does not move.")
        st.info(
            "**This is not a treatment effect.** It shows how the model reacts to a different record. "
            "Removing a diuretic can lower the score, because sicker patients are the ones who get it."
        )
