"""What the report costs: seconds to write it beside those of the run, its size, seconds to open it.

    python benchmarks/report.py FOLDER

The time that the uncertainty takes is left out.
"""

import shutil
import sys
import time
from pathlib import Path

from common import mirrored_scene, run_measured
from playwright.sync_api import sync_playwright

import hushcube as hc

SHAPES = {"whole": (212, 212, 224), "large": (400, 400, 224)}
# Prints the seconds of a plain run with its imports, and of the report less its uncertainty.
RUN = """
import sys, time
from pathlib import Path
start = time.perf_counter()
import hushcube as hc
cube, seconds = hc.read(sys.argv[1]), {"uncertainty": 0}
hc.denoise_file(cube, overwrite=True)
plain = time.perf_counter() - start

class Timed:
    def __init__(self, layer):
        self.layer, self.shape = layer, layer.shape
    def __getitem__(self, key):
        asked = time.perf_counter()
        values = self.layer[key]
        seconds["uncertainty"] += time.perf_counter() - asked
        return values

def draw(path, outcome, result):
    begun = time.perf_counter()
    from hushcube.report import write_report
    layers = {"flags": outcome.flags, "uncertainty": Timed(outcome.uncertainty)}
    write_report(path, cube, result, outcome.survey, method="auto", notes=outcome.notes, **layers)
    seconds["report"] = time.perf_counter() - begun - seconds["uncertainty"]

hc.denoise_file(cube, companions={Path(sys.argv[2]): draw}, overwrite=True)
print(plain, seconds["report"])
"""


def seconds_to_open(browser, page):
    def visit():
        tab = browser.new_page()
        start = time.perf_counter()
        tab.goto(page.resolve().as_uri())
        tab.wait_for_function("document.querySelector('[aria-busy=false]')")
        seconds = time.perf_counter() - start
        tab.close()
        return seconds

    return min(visit() for _ in range(2))


def main(folder):
    folder.mkdir(exist_ok=True)
    print("| Scene | Run, s | Report, s | Ratio | Page, MB | Opening, s |")
    print("|---|--:|--:|--:|--:|--:|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, shape in SHAPES.items():
            scene, page = folder / f"{name}.hdr", folder / f"{name}.html"
            hc.write(scene, hc.Cube(mirrored_scene(shape), interleave="bil"), overwrite=True)
            printed = run_measured([sys.executable, "-c", RUN, scene, page])[2]
            run, report = map(float, printed.split())
            print(
                f"| {'×'.join(map(str, shape))} | {run:.1f} | {report:.1f} | {report / run:.2f} "  # noqa: RUF001
                f"| {page.stat().st_size / 1e6:.1f} "
                f"| {seconds_to_open(browser, page):.1f} |"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
