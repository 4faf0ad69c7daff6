"""Mappings: TOML descriptions of any set of tables, which become layouts like the built-in ones."""
