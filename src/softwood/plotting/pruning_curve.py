"""Error against size, along the trees that pruning passed through."""

from typing import Any, Self

import numpy as np

from softwood.fitted import find_tree
from softwood.plotting.canvas import GREY, HIGH, LOW, require_pyplot

_MAX_LINEAR_LEAVES = 100


class PruningCurveDisplay:
    """The pruning curve. `from_estimator` makes and draws one.

    Parameters
    ----------
    n_leaves, train_error, pruning_error : arrays with one entry per size
        `pruning_error` is what chose the size; it is NaN, and not drawn, if nothing did.
    chosen : int
        The index of the size that the model has.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_ : list of Line2D
        The training error, then the pruning error if there is one.
    """

    def __init__(self, *, n_leaves: Any, train_error: Any, pruning_error: Any, chosen: int) -> None:
        self.n_leaves = n_leaves
        self.train_error = train_error
        self.pruning_error = pruning_error
        self.chosen = chosen

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **line_options: Any) -> Self:
        """Draw the `pruning_path_` of a fitted tree, alone or in a Pipeline or search."""
        model = find_tree(estimator).estimator
        if not hasattr(model, "pruning_path_"):
            raise TypeError(
                f"A {type(model).__name__} has no `pruning_path_`; pass a single, unedited tree."
            )
        path = model.pruning_path_
        return cls(
            n_leaves=path.n_leaves,
            train_error=path.train_error,
            pruning_error=path.pruning_error,
            chosen=path.chosen,
        ).plot(ax, **line_options)

    def plot(self, ax: Any = None, **line_options: Any) -> Self:
        """Draw on `ax`, or on a new figure. `line_options` go to matplotlib's `plot`."""
        pyplot = require_pyplot()
        if ax is None:
            _, ax = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
        curves = (("training", self.train_error, LOW), ("pruning", self.pruning_error, HIGH))
        self.lines_ = []
        for name, errors, colour in curves:
            if not np.isnan(errors).all():
                (line,) = ax.plot(self.n_leaves, errors, color=colour, label=f"{name} error")
                line.set(**line_options)
                self.lines_.append(line)
        size = self.n_leaves[self.chosen]
        ax.axvline(size, color=GREY, linestyle=":", label=f"chosen size: {size}")
        if np.max(self.n_leaves) > _MAX_LINEAR_LEAVES:
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter("{x:,.0f}")
        else:
            ax.locator_params(axis="x", integer=True)
        ax.set(xlabel="leaves", ylabel="error")
        ax.legend(frameon=False)
        self.ax_, self.figure_ = ax, ax.figure
        return self
