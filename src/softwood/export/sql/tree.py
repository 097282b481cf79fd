"""A tree's output as one SQL expression that databases can parse, however deep the tree is.

A subtree is ``left share * (left subtree) + right share * (right subtree)``, which is linear in
its size and right for rows that take both branches. Two things are added to that:

- SQLite's parser has a stack of 100 entries. A subtree that would nest too deeply is *hoisted*:
  it becomes a term of the outermost sum, times the product of the shares on its path.
- A database evaluates both sides of a product. A subtree of more than a few leaves is *guarded*
  by a CASE on its share, so that a row costs about the nodes that it reaches.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from softwood.core.tree import LEAF, Tree

# Parser stack entries held open by "share * (", by an earlier "term +", and by a guard's CASE.
_FACTOR_COST = 3
_SECOND_TERM_COST = 2
_GUARD_COST = 5
# The rest of the stack is for the deepest share, and for the statement around the query.
_MAX_COST = 28
_MAX_UNGUARDED_LEAVES = 8
# A chain of operators counts toward the limit on an expression's depth, so long ones are grouped.
_GROUP = 32

# Text, or the leaf whose value stands there.
Piece = str | int
# The SQL for the share that a split sends to one side.
Share = Callable[[int, int], str]


def expression(tree: Tree, share: Share) -> Iterator[Piece]:
    """The pieces of the expression, given the SQL for the share of each (split, side)."""
    plan = _plan(tree)
    tops = [*tree.roots.tolist(), *sorted(plan.hoisted)]
    for top, (before, after) in zip(tops, _grouping(len(tops), "\n  + "), strict=True):
        yield before
        if top in plan.hoisted:
            yield from _path_product(plan, top, share)
        yield "("
        yield from _subtree(plan, top, share)
        yield ")" + after


@dataclass(frozen=True)
class _Plan:
    """By node: its relatives, and the parser stack entries that its subtree's text needs."""

    children: list[list[int]]
    parent: list[int]
    cost: list[int]
    guarded: set[int]
    hoisted: set[int]

    def share_of(self, node: int, share: Share) -> str:
        parent = self.parent[node]
        return share(parent, self.children[parent].index(node))


def _plan(tree: Tree) -> _Plan:
    plan = _Plan(tree.children.tolist(), tree.parent.tolist(), [0] * tree.n_nodes, set(), set())
    # The leaves under each node that are evaluated whenever it is; a guarded subtree counts once.
    unguarded = [1] * tree.n_nodes
    for split in tree.splits[::-1].tolist():
        nested = [child for child in plan.children[split] if child not in plan.hoisted]
        costs = sorted((plan.cost[child] for child in nested), reverse=True)
        plan.cost[split] = _FACTOR_COST + max(
            (cost + place * _SECOND_TERM_COST for place, cost in enumerate(costs)), default=0
        )
        unguarded[split] = sum(unguarded[child] for child in nested)
        if plan.parent[split] < 0:
            continue
        if plan.cost[split] > _MAX_COST:
            plan.hoisted.add(split)
        elif unguarded[split] > _MAX_UNGUARDED_LEAVES:
            plan.guarded.add(split)
            plan.cost[split] += _GUARD_COST
            unguarded[split] = 1
    return plan


def _subtree(plan: _Plan, top: int, share: Share) -> Iterator[Piece]:
    stack: list[str | tuple[int, str]] = [(top, "\n    ")]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
            continue
        node, indent = item
        nested = [child for child in plan.children[node] if child not in plan.hoisted]
        if LEAF in nested:
            yield node
            continue
        if not nested:
            yield "0"
            continue
        terms: list[str | tuple[int, str]] = []
        for child in sorted(nested, key=plan.cost.__getitem__, reverse=True):
            factor = plan.share_of(child, share)
            opening, closing = ("", "") if LEAF in plan.children[child] else ("(", ")")
            if child in plan.guarded:
                factor, closing = f"CASE WHEN {factor} > 0 THEN {factor}", ") ELSE 0 END"
            lead = f"{indent}{'+ ' if terms else ''}{factor} * {opening}"
            terms += [lead, (child, indent + "  "), closing]
        stack += reversed(terms)


def _path_product(plan: _Plan, node: int, share: Share) -> Iterator[str]:
    path = []
    while plan.parent[node] >= 0:
        path.append(node)
        node = plan.parent[node]
    for step, (before, after) in zip(path[::-1], _grouping(len(path), "\n  * "), strict=True):
        yield before + plan.share_of(step, share) + after
    yield " * "


def _grouping(count: int, operator: str) -> Iterator[tuple[str, str]]:
    """What goes before and after each of `count` operands.

    >>> "".join(f"{before}x{after}" for before, after in _grouping(34, "+"))[-11:]
    '+x+x)+(x+x)'
    """
    sizes = [size for size in (_GROUP, _GROUP**2, _GROUP**3) if size < count]
    for index in range(count):
        is_last = index == count - 1
        opened = "".join("(" for size in sizes if index % size == 0)
        closed = "".join(")" for size in sizes if is_last or (index + 1) % size == 0)
        yield (operator if index else "") + opened, closed
