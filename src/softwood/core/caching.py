"""Arrays that are derived from a tree once, and live as long as it does."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from softwood.core.tree import Tree

Derived = TypeVar("Derived")


def per_tree(derive: Callable[[Tree], Derived]) -> Callable[[Tree], Derived]:
    """Remember a function's result for each tree. The result must not refer to the tree."""
    known: WeakKeyDictionary[Tree, Derived] = WeakKeyDictionary()

    @wraps(derive)
    def remembered(tree: Tree) -> Derived:
        if tree not in known:
            known[tree] = derive(tree)
        return known[tree]

    return remembered
