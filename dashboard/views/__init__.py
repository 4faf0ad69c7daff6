"""One module a page, each with `show(study)`, and one line for it in `navigation.py`."""
