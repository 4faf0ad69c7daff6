import gc
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from benchmarks.postgres import programs, running_postgres
from engine import api
from tests.engine.hospitals import make_hospitals
from tests.engine.mornings import make_mornings
from tests.engine.registries import QUICK, write_registry

gc.set_threshold(50_000)  # with torch loaded, each full collection walks millions of objects


@pytest.fixture(scope="session", autouse=True)
def no_installed_components():
    """Each `AppTest` would spend half a second searching every package for components, and the pages use none."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamlit.components.v2.manifest_scanner.scan_component_manifests", list)
        yield


def lacking(reason):
    """Skip a test that needs something from outside the repository. Under .ci/run, fail it."""
    (pytest.fail if os.environ.get("HEARTGRAPH_REQUIRE_DATA") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def program():
    """`program(name)` gives the path of one of the system's programs."""
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return lambda name: shutil.which(name, path=search) or lacking(f"{name} is not installed")


@pytest.fixture(scope="session")
def postgres():
    """A real PostgreSQL on loopback."""
    with running_postgres(programs() or lacking("PostgreSQL is not installed: apt install postgresql")) as server:
        yield server


@pytest.fixture(scope="session")
def real_data():
    """The folder of real, openly licensed data sets, which is not part of the repository."""
    folder = Path(os.environ.get("HEARTGRAPH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        lacking(f"{folder} is absent; point HEARTGRAPH_TEST_DATA at the test data")
    return folder


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, make)` calls `make(path)` once for the whole run, however many workers ask, and gives the path."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if os.environ.get("PYTEST_XDIST_WORKER") else root

    def made(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                make(root / name)
        return root / name

    return made


@pytest.fixture(scope="session")
def demo_study():
    """The committed demo, a simulated hospital. Like every shared fixture, it must be copied before it is changed."""
    return api.open_study(Path(__file__).parents[1] / "artifacts" / "demo")


@pytest.fixture(scope="session")
def past_study():
    """Release 0.1.0's demo: six tasks on 2,200 simulated patients, with shifted dates, in format 1."""
    return api.open_study(Path(__file__).parent / "formats" / "1" / "past")


@pytest.fixture(scope="session")
def simulated(once):
    """A folder of 400 simulated patients."""
    return once("simulated", lambda path: api.simulate(path, 400, seed=1))


@pytest.fixture(scope="session")
def few(once):
    """A folder of 120 simulated patients, for tests that estimate nothing."""
    return once("few", lambda path: api.simulate(path, 120, seed=1))


@pytest.fixture(scope="session")
def mimic4_study(once, real_data):
    """The default tasks and models on real patients, too few to estimate or calibrate anything."""
    data = real_data / "mimic4-demo"
    return api.open_study(once("mimic4-study", lambda path: api.train(data, path, members=2, epochs=3, jobs=1)))


@pytest.fixture(scope="session")
def scored_study(once, real_data, mimic4_study):
    """MIMIC-III's patients, scored by `mimic4_study` and kept for browsing."""
    data = real_data / "mimic3-demo"
    return api.open_study(once("scored-study", lambda path: api.predict(mimic4_study, data, browse=path, jobs=1)))


@pytest.fixture(scope="session")
def blend_study(once, simulated):
    """Trained by today's code, on just enough simulated patients for estimates."""
    options = {"task": "ward-round", "members": 2, "epochs": 2, "text_model": "none", "jobs": 1}
    return api.open_study(once("blend-study", lambda path: api.train(simulated, path, **options)))


@pytest.fixture(scope="session")
def rescored(once, simulated, past_study):
    """`past_study`'s models on other patients. Its drivers, labels and rankings come from today's code."""
    tasks = ["readmission", "heart-failure-subtypes", "next-diagnoses"]
    options = {"task": tasks, "model": ["seqgnn", "drr"], "jobs": 1}
    return api.open_study(once("rescored", lambda path: api.predict(past_study, simulated, browse=path, **options)))


@pytest.fixture(scope="session")
def hospitals(once):
    """A folder with a `study` of the records in `home`, and `steady`, `drifted` and each of those `-scored`."""
    return once("hospitals", make_hospitals)


@pytest.fixture(scope="session")
def mornings(once):
    """A folder with one hospital's export on each of five `DAYS`, and a `study` of an earlier one."""
    return once("mornings", make_mornings)


@pytest.fixture(scope="session")
def registry(once):
    """A folder with a registry of 1,000 made-up patients and its mapping."""
    return once("registry", lambda path: write_registry(path, 1000, seed=1)) / "data"


@pytest.fixture(scope="session")
def survival_study(once, registry):
    """The task `survival` with its default models, on `registry`."""
    return api.open_study(once("survival-study", lambda path: api.train(registry, path, **QUICK)))
