"""How a fitted model shows itself in a notebook."""

import base64
import html
import io
from importlib.util import find_spec
from typing import Any

from softwood.core.tree import Tree
from softwood.fitted import FittedTree
from softwood.inspection.text import export_text
from softwood.plotting.tree.drawing import DRAWN_DIGITS, DRAWN_LEAVES, draw_scene
from softwood.plotting.tree.scene import Scene

_DOTS_PER_INCH = 144
_CSS_PIXELS_PER_INCH = 96
_MAX_LINES = 64
_FOLDED_DEPTH = 5


class NotebookMixin:
    """Adds a picture or a card below scikit-learn's diagram. It must precede BaseEstimator."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        bundle = super()._repr_mimebundle_(**options)  # type: ignore[misc]
        if "text/html" in bundle and isinstance(getattr(self, "tree_", None), Tree):
            is_drawn = find_spec("matplotlib") and not hasattr(self, "terms_")
            bundle["text/html"] += _picture(self) if is_drawn else _listing(self)
        return bundle


def _picture(model: Any) -> str:
    # A figure that pyplot does not know of is neither shown a second time nor kept alive.
    from matplotlib.figure import Figure

    fitted = FittedTree(model)
    scene = Scene(fitted, fitted.grown_roots, DRAWN_LEAVES, DRAWN_DIGITS)
    figure, image = draw_scene(scene, Figure).figure, io.BytesIO()
    figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, facecolor="white")
    return (
        f'<img alt="The fitted tree" width="{figure.get_figwidth() * _CSS_PIXELS_PER_INCH:.0f}" '
        f'style="max-width: 100%" src="data:image/png;base64,'
        f'{base64.b64encode(image.getvalue()).decode()}">'
    )


def _listing(model: Any) -> str:
    depth = _FOLDED_DEPTH if model.tree_.n_nodes > _MAX_LINES else None
    lines = export_text(model, max_depth=depth).splitlines()
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = ["…"]
    text = "\n".join(lines)
    # A notebook's mathematics renderer leaves the content of <pre> alone.
    return f"<pre>{html.escape(text)}</pre>"
