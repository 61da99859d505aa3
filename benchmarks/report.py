"""What the report costs: seconds to write it beside those of the run, its size, seconds to open it.

    python benchmarks/report.py FOLDER

The uncertainty is timed apart, since it is computed for the report but not by it.
"""

import shutil
import sys
import time
from pathlib import Path

from common import mirrored_scene, run_measured
from playwright.sync_api import sync_playwright

import hushcube as hc

SHAPES = {"whole": (212, 212, 224), "large": (600, 600, 224)}
RUN = """
import sys, time
start = time.perf_counter()
import hushcube as hc
outcome = hc.denoise_file(sys.argv[1], overwrite=True)
ran = time.perf_counter()

class Timed:
    seconds = 0
    def __init__(self, layer):
        self.layer, self.shape = layer, layer.shape
    def __getitem__(self, key):
        asked = time.perf_counter()
        values = self.layer[key]
        self.seconds += time.perf_counter() - asked
        return values

from hushcube.report import write_report
uncertainty = Timed(outcome.uncertainty)
cubes = hc.read(sys.argv[1]), hc.read(outcome.path)
layers = {"flags": outcome.flags, "uncertainty": uncertainty}
write_report(sys.argv[2], *cubes, outcome.survey, method="auto", overwrite=True, **layers)
print(ran - start, time.perf_counter() - ran - uncertainty.seconds, uncertainty.seconds)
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
    print("| Scene | Run, s | Report, s | Ratio | Uncertainty, s | Page, MB | Opening, s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, shape in SHAPES.items():
            scene, page = folder / f"{name}.hdr", folder / f"{name}.html"
            hc.write(scene, hc.Cube(mirrored_scene(shape), interleave="bil"), overwrite=True)
            printed = run_measured([sys.executable, "-c", RUN, scene, page])[2]
            run, report, uncertainty = map(float, printed.split())
            print(
                f"| {'×'.join(map(str, shape))} | {run:.1f} | {report:.1f} | {report / run:.2f} "  # noqa: RUF001
                f"| {uncertainty:.1f} | {page.stat().st_size / 1e6:.1f} "
                f"| {seconds_to_open(browser, page):.1f} |"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
