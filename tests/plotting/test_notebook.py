import base64
import io
import re

import pandas as pd
import sklearn
from matplotlib import pyplot
from sklearn.base import BaseEstimator

from softwood.plotting import notebook
from tests.sample_trees import Split, model_of

X = pd.DataFrame({"<script>": [1.0, 2, 3]})


class Shown(notebook.NotebookMixin, BaseEstimator):
    pass


def fitted():
    return model_of(X, Split(0, 1.0, 2.0, 1.5), model=Shown())


def test_a_fitted_tree_shows_a_picture_and_leaves_no_figure_open():
    page = fitted()._repr_mimebundle_()["text/html"]
    (encoded,) = re.findall(r'<img [^>]*base64,([^"]+)">', page)
    assert pyplot.imread(io.BytesIO(base64.b64decode(encoded))).std() > 0.05
    assert not pyplot.get_fignums()


def test_without_matplotlib_it_shows_escaped_text(monkeypatch):
    monkeypatch.setattr(notebook, "find_spec", lambda name: None)
    assert "<pre>&lt;script&gt;: at 1.5\n" in fitted()._repr_mimebundle_()["text/html"]


def test_an_unfitted_model_and_the_text_setting_show_no_tree():
    assert "<img" not in Shown()._repr_mimebundle_()["text/html"]
    with sklearn.config_context(display="text"):
        assert fitted()._repr_mimebundle_() == {"text/plain": "Shown()"}
