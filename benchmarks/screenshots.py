"""Remake the pictures in docs/images from the demo: `python -m benchmarks.screenshots`."""

from io import BytesIO
from typing import Literal

from PIL import Image

from benchmarks.browser import FINISHED, ROOT, chromium, serving
from engine.clinic.patient import stays_of
from engine.clinic.worklist import opening_order
from engine.study.reader import Study

SHOTS: dict[str, tuple[int, Literal["light", "dark"]]] = {
    "worklist": (940, "light"),
    "patient": (1380, "light"),
    "graph": (940, "dark"),
    "why": (940, "light"),
}
"""Each page's height and theme."""
SETTLING_MS = 2000


def main() -> None:
    demo, folder = Study(ROOT / "artifacts" / "demo"), ROOT / "docs" / "images"
    patient = next(each for each in opening_order(demo, "readmission") if 4 <= len(stays_of(demo, each)) <= 7)
    folder.mkdir(exist_ok=True)
    with serving(demo.folder) as address, chromium() as browser:
        for path, (height, theme) in SHOTS.items():
            page = browser.new_page(viewport={"width": 1440, "height": height}, color_scheme=theme)
            page.goto(f"{address}/{path}?patient={patient}")
            page.wait_for_function(FINISHED)
            if path == "graph":
                page.get_by_text("All stays so far").click()
            page.wait_for_timeout(SETTLING_MS)
            picture = Image.open(BytesIO(page.screenshot())).convert("RGB")
            picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(folder / f"{path}.png", optimize=True)
            page.close()


if __name__ == "__main__":
    main()
