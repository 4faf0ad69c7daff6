"""A study in; tables, figures and sentences out. The pages and the report both draw the blocks that are made here."""
