import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("docs/examples/*.ipynb")]
SOURCES = [
    file
    for folder in ("engine", "dashboard", "benchmarks", "tests")
    for kind in ("py", "toml")
    for file in (ROOT / folder).rglob(f"*.{kind}")
]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def exists(path, anchor):
    if not path.exists() or not anchor:
        return path.exists()
    headings = re.findall(r"(?m)^#+ (.+)", prose(path))
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_to_a_file_and_a_heading():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))]
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page, path, anchor in links
        if not exists(page.parent / path if path else page, anchor)
    ]
    assert links and not broken, "\n".join(broken)


def test_every_page_that_the_source_or_a_command_names_exists():
    named = [
        (file, *mention)
        for file in SOURCES + PAGES
        for mention in re.findall(r"(?<![\w/])(docs/[\w/.-]*\w)#?([\w-]*)", file.read_text("utf-8"))
        if file != Path(__file__)
    ]
    broken = [f"{file.name}: {path}#{anchor}" for file, path, anchor in named if not exists(ROOT / path, anchor)]
    assert named and not broken, "\n".join(broken)
