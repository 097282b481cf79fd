"""A MkDocs hook that runs the example notebooks, and adds each as a page with its outputs."""

import runpy
from pathlib import Path

from mkdocs.structure.files import File
from nbconvert import MarkdownExporter

EXAMPLES = Path(__file__).parents[1] / "examples"
run = runpy.run_path(str(EXAMPLES / "run_notebooks.py"))["run"]


def on_files(files, config):
    for path in sorted(EXAMPLES.glob("*.ipynb")):
        names = {"unique_key": path.stem}
        page, resources = MarkdownExporter().from_notebook_node(run(path), names)
        for name, content in {f"{path.stem}.md": page, **resources["outputs"]}.items():
            files.append(File.generated(config, f"notebooks/{name}", content=content))
    return files
