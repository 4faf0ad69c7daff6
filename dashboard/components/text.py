"""Records hold markup, and Streamlit renders Markdown in nearly every string it is given."""

import re

# Links, emoji and icons are found after escapes are undone, so these also get an invisible word joiner.
_FOUND_LATER = re.compile(r"(www(?=\.)|@|:(?=//|[^\s:]+:))", re.IGNORECASE)


def plain(text: object) -> str:
    """Return text from a study, made safe for `st.markdown`, captions, alerts, headings, labels and help."""
    unlinked = _FOUND_LATER.sub("\\1\u2060", " ".join(str(text).split()))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", unlinked)
