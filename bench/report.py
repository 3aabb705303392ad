"""Prints results as Markdown tables."""

from collections.abc import Iterable, Sequence
from statistics import median


def spread(values: Iterable[float], unit: str = "") -> str:
    """The median, then the least and the greatest."""
    ordered = sorted(values)
    middle = median(ordered)
    decimals = 0 if middle >= 100 else 1 if middle >= 10 else 2
    bounds = f" ({ordered[0]:,.{decimals}f} to {ordered[-1]:,.{decimals}f})" if len(ordered) > 1 else ""
    return f"{middle:,.{decimals}f}{unit}{bounds}"


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    return spread((a / b for a, b in zip(numerators, denominators, strict=True)), "x")


def heading(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
