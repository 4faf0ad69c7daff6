import re

from benchmarks.reference import FOLDER, pages
from engine.config import load_settings


def test_the_reference_is_what_the_code_says():
    stale = [page.name for page, text in pages().items() if page.read_text("utf-8") != text]
    assert not stale, "Run `python -m benchmarks.reference`."


def test_the_example_of_a_configuration_is_valid(tmp_path):
    example = re.search(r"```toml\n(.*?)```", (FOLDER / "settings.md").read_text("utf-8"), re.S)[1]
    (tmp_path / "run.toml").write_text(example)
    assert load_settings(tmp_path / "run.toml").seqgnn.encoder == "gat"
