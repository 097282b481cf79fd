"""Every Python sample of the manual runs, and so does the README's first command."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


@pytest.mark.parametrize("name", sorted(name for name in PAGES if SAMPLE.search(PAGES[name])))
def test_the_samples_of_a_page_run_in_order(name, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for sample in SAMPLE.findall(PAGES[name]):
        exec(compile(sample, name, "exec"), namespace)
    pyplot.close("all")


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_lead_to_files(name):
    folder = ROOT if name == "README.md" else ROOT / "docs"
    targets = re.findall(r"\]\((?!http)([^)#\s]+)", PAGES[name])
    assert [target for target in targets if not (folder / target).exists()] == []


def test_the_quickstart_models_are_about_as_accurate_as_the_forest(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    printed = capsys.readouterr().out
    tree, additive, forest = (int(line.split()[-1]) for line in printed.splitlines()[-3:])
    assert "flipper_length_mm" in printed
    assert tree < 1.1 * forest
    assert additive < 1.05 * forest
