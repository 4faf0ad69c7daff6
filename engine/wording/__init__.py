"""How things are named and numbers are written, for the pages, the report and the terminal alike."""
