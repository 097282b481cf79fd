import subprocess
import sys

WITHOUT_MATPLOTLIB = """
import sys
sys.modules["matplotlib"] = None

from softwood import FuzzyTreeRegressor
from softwood.export import to_sql
from softwood import PruningCurveDisplay
from softwood import explain
from softwood import export_text
from softwood import plot_effects, plot_tree

X = [[row] for row in range(40)]
model = FuzzyTreeRegressor().fit(X, range(40))
assert "x0" in export_text(model) and "x0" in to_sql(model, "t")
display = PruningCurveDisplay(n_leaves=[1], train_error=[1], pruning_error=[1], chosen=0)
plots = lambda: plot_tree(model), lambda: plot_effects(model, X), explain(model, X).plot
for plot in (*plots, display.plot):
    try:
        plot()
    except ImportError as error:
        print(error)
"""


def test_only_the_plots_need_matplotlib_and_they_say_so():
    result = subprocess.run([sys.executable, "-c", WITHOUT_MATPLOTLIB], capture_output=True)
    assert result.stdout.count(b"pip install matplotlib") == 4, result.stderr
