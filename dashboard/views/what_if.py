"""Edit the record and rerun the models."""

from collections.abc import Mapping
from typing import TypeVar

import streamlit as st

from dashboard.components.focus import pick_focus
from dashboard.components.text import plain, show_piece
from dashboard.place import kept, place
from engine.clinic.edits import Choices, Measure, choices, typed_value
from engine.clinic.focus import Focus
from engine.clinic.patient import reads_courses
from engine.clinic.risks import risk_of
from engine.errors import SettingsError
from engine.inference.edit import Edit
from engine.inference.whatif import what_if
from engine.study.reader import Study
from engine.wording import points

Option = TypeVar("Option")


def show(study: Study) -> None:
    focus = pick_focus(study, "What-if")
    offered, here = choices(focus), place()
    # The edits never carry over to another prediction, but do to another of its horizons.
    prediction = here.scoped("edits", study.task(focus.task).task.stem, focus.row)
    attempt = here.choices.get(prediction, 0)
    left, right = st.columns([2, 3], gap="large")
    with left:
        edits, refused = _edits(focus, offered, f"{prediction} {attempt}")
        st.button("Reset", icon=":material/undo:", on_click=here.choices.update, args=[{prediction: attempt + 1}])
    with right:
        if refused:
            st.markdown("No risk is shown while a value is refused. Correct it, or clear it.")
        else:
            _show_result(focus, edits)
        st.info(
            "**This is not a treatment effect.** It shows how the model reacts to a different record. "
            "Removing a diuretic can lower the score, because sicker patients are the ones who get it."
        )


def _edits(focus: Focus, offered: Choices, scope: str) -> tuple[list[Edit], bool]:
    """Draw the controls, and return their edits and whether any value was refused."""

    def choose(label: str, names: Mapping[Option, str], hint: str) -> list[Option]:
        keeping = kept(f"{label} {scope}", [], among=names)
        return st.multiselect(label, list(names), format_func=names.__getitem__, placeholder=hint, wrap=True, **keeping)

    earlier, here = ("", "the record") if focus.calendar.baseline else (", earlier stay", "this stay")
    removed = choose("Remove from the record", offered.removable, f"A diagnosis, drug, lab{earlier}…")
    edits, refused = [Edit(key, remove=True, stay=stay) for stay, key in removed], False
    edits += map(Edit, choose(f"Add to {here}", offered.addable, "Type to search"))
    changed = choose("Change a result", offered.measurable, "A lab, the age…")
    for key in changed:
        if (focus.stay, key) not in removed:
            with st.container(border=True, gap="xsmall"):
                try:
                    edits += _new_result(key, offered.measure(key), f"{key} {scope}")
                except SettingsError as error:
                    st.error(plain(error))
                    refused = True
    if changed and reads_courses(focus.study, focus.task):
        st.caption("What the model reads of the course, such as its peak and its change, follows the result.")
    elif changed:
        st.caption("The model reads results in ranges, so a small change may do nothing.")
    return edits, refused


def _new_result(key: str, measure: Measure, scope: str) -> list[Edit]:
    """Draw the box for a new result, and return its edit once a value is typed."""
    text = st.text_input(
        plain(measure.title), placeholder="New value", autocomplete="off", **kept(f"value {scope}", "")
    )
    times, taken = list(measure.recorded), None
    if len(times) > 1:
        keeping = kept(f"taken {scope}", times[0], among=times)
        taken = st.selectbox("In place of", times, format_func=measure.recorded.__getitem__, **keeping)
    else:
        st.caption(plain(f"Recorded: {measure.recorded[times[0]]}" if times else "Not measured this time."))
    return [Edit(key, typed_value(text, measure.possible), taken=taken)] if text.strip() else []


def _show_result(focus: Focus, edits: list[Edit]) -> None:
    prediction = focus.study, focus.task, focus.row
    before = after = risk_of(*prediction, focus.hindsight)
    if edits:
        with st.spinner("Running the models…"):
            after = risk_of(*prediction, focus.hindsight, what_if(*prediction, edits))
    show_piece("before_and_after", before, after)
    if not edits:
        st.markdown("Nothing is changed yet. Remove, add or alter something, and the models run again.")
    elif (change := points(round(after.risk - before.risk, 5))) == "0":
        st.markdown("The risk does not move.")
    else:
        st.markdown(f"The risk moves by **{change} in 100**.")
