"""A hospital's database, as one more place where tables come from. `Database` is our own DuckDB."""
