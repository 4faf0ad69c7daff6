"""One path from data to study, shared by the commands, the Python API and the tests."""
