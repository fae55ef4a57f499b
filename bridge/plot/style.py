"""What all figures share."""

from typing import Any

from bridge.core.errors import ModelError

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
DASHES = "-", "--", "-.", ":"
SHADES, GREY = "viridis", "#777777"


def axes(ax: Any, x: str | None = None, y: str | None = None) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    if x is not None and y is not None:
        ax.set(xlabel=literal(x), ylabel=literal(y))
    return ax


def require(given: Any, attribute: str, what: str) -> None:
    if not hasattr(given, attribute):
        raise ModelError(f"This figure takes {what}, but was given a {type(given).__name__}.")


def pen(index: int) -> dict[str, str]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index // len(COLOURS) % len(DASHES)]}


def literal(label: Any) -> str:
    """Text that matplotlib shows as it is: a dollar sign would start a formula, and a leading underscore hide it."""
    text = str(label).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def legend(ax: Any) -> Any:
    ax.legend(frameon=False, fontsize="small")
    return ax


def colour_bar(ax: Any, picture: Any, label: str) -> None:
    from matplotlib.ticker import MaxNLocator

    bar = ax.figure.colorbar(picture, ax=ax, label=literal(label), format="%.4g")
    bar.set_ticks([tick for tick in MaxNLocator(6).tick_values(bar.vmin, bar.vmax) if bar.vmin <= tick <= bar.vmax])
