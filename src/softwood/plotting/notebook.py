"""How a fitted model shows itself in a notebook."""

import base64
import html
import io
from importlib.util import find_spec
from typing import Any

from softwood.core.tree import Tree
from softwood.inspection.fitted import FittedTree
from softwood.inspection.text import export_text
from softwood.inspection.wording import Wording
from softwood.plotting.scene import Scene
from softwood.plotting.tree_plot import DRAWN_DIGITS, DRAWN_LEAVES, draw_scene

_DOTS_PER_INCH = 144
_CSS_PIXELS_PER_INCH = 96
_MOST_LINES = 64
_FOLDED_DEPTH = 5


class NotebookMixin:
    """Adds a fitted tree's picture below scikit-learn's diagram. It must precede BaseEstimator."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        bundle = super()._repr_mimebundle_(**options)  # type: ignore[misc]
        if "text/html" in bundle and isinstance(getattr(self, "tree_", None), Tree):
            bundle["text/html"] += _picture(self) if find_spec("matplotlib") else _listing(self)
        return bundle


def _picture(model: Any) -> str:
    # A figure that pyplot does not know of is neither shown a second time nor kept alive.
    from matplotlib.figure import Figure

    fitted = FittedTree(model)
    scene = Scene(Wording(fitted, DRAWN_DIGITS), fitted.grown_roots, DRAWN_LEAVES)
    figure, image = draw_scene(scene, Figure).figure, io.BytesIO()
    figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, facecolor="white")
    return (
        f'<img alt="The fitted tree" width="{figure.get_figwidth() * _CSS_PIXELS_PER_INCH:.0f}" '
        f'style="max-width: 100%" src="data:image/png;base64,'
        f'{base64.b64encode(image.getvalue()).decode()}">'
    )


def _listing(model: Any) -> str:
    depth = _FOLDED_DEPTH if model.tree_.n_nodes > _MOST_LINES else None
    lines = export_text(model, max_depth=depth).splitlines()
    text = "\n".join(lines[:_MOST_LINES] + ["…"] * (len(lines) > _MOST_LINES))
    # A notebook's mathematics renderer leaves the content of <pre> alone.
    return f"<pre>{html.escape(text)}</pre>"
