"""The numbers of `engine.analysis` as sections of tables, figures and sentences. `outline` lists them all."""
