"""The one door to matplotlib, which is optional and slow to import."""

from types import MappingProxyType, ModuleType

# Keyword arguments under which matplotlib draws a user's text as it is, dollar signs included.
PLAIN_TEXT = MappingProxyType({"parse_math": False, "usetex": False})

INK, GREY, FAINT, ACCENT = "#22282f", "#69727d", "#c5cad1", "#b0246b"
# Blue and orange stay apart for colour-blind readers.
LOW, HIGH = "#3f7fbf", "#e2803a"


def require_pyplot() -> ModuleType:
    """Import `matplotlib.pyplot`, or say how to install it."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with `pip install matplotlib`, "
            "or install softwood with its `plot` extra."
        ) from error
    return pyplot
