"""Keeping BLAS on one thread."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """On a fit's small products more threads gain nothing, and they would change the rounding."""
    return _controller().limit(limits=1, user_api="blas")
