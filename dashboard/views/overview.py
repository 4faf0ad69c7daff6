"""Home: what this study is."""

import streamlit as st

from dashboard.components.text import plain
from engine.study.reader import Study


def show(study: Study) -> None:
    st.title(plain(study.name))
