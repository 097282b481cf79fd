"""Run the example notebooks offline, and fail at the first cell that raises.

python examples/run_notebooks.py            # all of them
python examples/run_notebooks.py out        # and keep the executed copies in out/
"""

import argparse
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

MOST_SECONDS_PER_CELL = 300


def run(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        return NotebookClient(notebook, timeout=MOST_SECONDS_PER_CELL).execute(cwd=folder)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the example notebooks.")
    parser.add_argument("output", nargs="?", type=Path, help="a folder for the executed copies")
    output = parser.parse_args().output
    for path in sorted(Path(__file__).parent.glob("*.ipynb")):
        start = time.perf_counter()
        executed = run(path)
        print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)
        if output:
            output.mkdir(parents=True, exist_ok=True)
            nbformat.write(executed, output / path.name)


if __name__ == "__main__":
    main()
