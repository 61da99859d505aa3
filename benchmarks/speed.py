"""The headline speeds, each beside its peer, in one run. It needs `make peers`.

    .venv-peers/bin/python benchmarks/speed.py FOLDER

FOLDER gets 1.4 GB of scenes, which later runs reuse.
"""

import subprocess
import sys
from pathlib import Path


def main(folder):
    for script, *arguments in (
        ("large_scene.py", folder, "mnf", "bil", "faults"),
        ("many_bands.py",),
        ("quality.py", "--methods", "auto,fasthyde", "--suites", "cave-50,air-0.1"),
        ("classical.py", "pca-cp"),
    ):
        print(f"\n{script}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
