import shutil
import subprocess
import sys
import sysconfig
import tarfile

import pytest

from benchmarks.browser import free_port
from dashboard.shell import UNEXPECTED
from engine.study.reader import Study
from tests.launching import ROOT, first_page, launched

PRIVATE = ["artifacts/ward/manifest.json", "dashboard/.streamlit/secrets.toml"]


def names(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(folder).as_posix() for file in files}


@pytest.fixture(scope="module")
def built(once):
    """An sdist of a checkout that also holds private files, and `site`, where pip installed the wheel made from it."""

    def build(folder):
        checkout = folder / "checkout"
        for name in "engine", "dashboard", "artifacts/demo":
            shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
            shutil.copy(ROOT / name, checkout)
        for name in PRIVATE:
            (checkout / name).parent.mkdir(exist_ok=True)
            (checkout / name).write_text("private")
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", ".."], cwd=checkout, check=True
        )
        offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
        install = [sys.executable, "-m", "pip", "install", *offline, "--target", "site", *folder.glob("*.tar.gz")]
        subprocess.run(install, cwd=folder, check=True)

    return once("built", build)


def test_the_wheel_holds_the_code_its_data_files_and_the_demo_and_nothing_else(built):
    checkout, site = built / "checkout", built / "site"
    demo = {f"demo/{name}" for name in names(checkout / "artifacts" / "demo")}

    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "dashboard", "engine"}
    assert names(site / "engine") == names(checkout / "engine")
    assert names(site / "dashboard") == names(checkout / "dashboard") - {".streamlit/secrets.toml"} | demo
    assert names(site / "bin") == {"heartgraph"}
    assert Study(site / "dashboard" / "demo").synthetic


def test_the_sdist_holds_no_other_study_and_no_secrets(built):
    with tarfile.open(next(built.glob("*.tar.gz"))) as sdist:
        packed = {name.partition("/")[2] for name in sdist.getnames()}
    assert "artifacts/demo/manifest.json" in packed
    assert packed.isdisjoint(PRIVATE)


def test_serve_opens_the_demo_from_an_installed_wheel(built, tmp_path):
    # With -S no .pth file is read, so the dependencies are found and the editable checkout is not.
    path = f"{built / 'site'}:{sysconfig.get_path('purelib')}"
    with launched(tmp_path, port=(port := free_port()), python=(sys.executable, "-S"), PYTHONPATH=path):
        page = first_page(port)
    assert str(built / "site" / "dashboard" / "Home.py") in page
    assert "Synthetic data." in page
    assert UNEXPECTED not in page
