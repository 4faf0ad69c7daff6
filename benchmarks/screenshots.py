"""Remake the pictures in docs/images from the demo: `python -m benchmarks.screenshots`."""

from io import BytesIO
from typing import Literal

from PIL import Image

from benchmarks.browser import FINISHED, ROOT, chromium, serving
from engine.clinic.listed import census
from engine.clinic.patient import stays_of
from engine.clinic.present import IN_HOSPITAL
from engine.study.reader import Study

SHOTS: dict[str, tuple[int, Literal["light", "dark"]]] = {
    "home": (1070, "light"),
    "worklist": (940, "light"),
    "patient": (1040, "light"),
    "graph": (1040, "dark"),
    "why": (940, "light"),
}
"""Each page's height and theme."""
SETTLING_MS = 2000


def pictured_patient(demo: Study) -> str:
    """Return the inpatient whom the pictures show, and whom the clinicians' guide quotes."""
    ward = census(demo, "ward-round", IN_HOSPITAL).query("heart_failure and day > 3 and cautions == ''")
    return str(next(patient for patient in ward["subject_id"] if len(stays_of(demo, patient)) > 1))


def main() -> None:
    demo, folder = Study(ROOT / "artifacts" / "demo"), ROOT / "docs" / "images"
    patient = pictured_patient(demo)
    folder.mkdir(exist_ok=True)
    with serving(demo.folder) as address, chromium() as browser:
        for path, (height, theme) in SHOTS.items():
            page = browser.new_page(viewport={"width": 1440, "height": height}, color_scheme=theme)
            page.goto(f"{address}/{path.removeprefix('home')}?patient={patient}")
            page.wait_for_function(FINISHED)
            if path == "graph":
                page.get_by_text("All stays so far").click()
            page.wait_for_timeout(SETTLING_MS)
            picture = Image.open(BytesIO(page.screenshot())).convert("RGB")
            picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(folder / f"{path}.png", optimize=True)
            page.close()


if __name__ == "__main__":
    main()
