"""Write numbers for people. Units change only here."""

import math
from datetime import UTC, datetime

from bot.model import Rule
from bot.model.report import Creep, Shift

_BYTES = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))
_ROUNDING = 0.1  # the most that printing may add to a difference, or take from it
_BARS = "▁▂▃▄▅▆▇█"


def scale(unit: str | None, size: float) -> tuple[float, str]:
    """Return what to divide by, and the unit to print, for numbers of about `size`."""
    if unit == "bytes":
        return next((step for step in _BYTES if size >= step[0]), _BYTES[-1])
    if unit in ("ns", "us"):
        return (1e6 if unit == "ns" else 1e3), "ms"
    if unit in ("s", "seconds"):
        return (1e-3, "ms") if 0 < size < 1 else (1, "s")
    return 1, unit or ""


def _figures(value: float, digits: int) -> str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    whole_digits = math.floor(math.log10(abs(value))) + 1
    decimals = max(0, digits - whole_digits)
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def amounts(values: list[float], unit: str | None) -> list[str]:
    """Write the values in one unit, with enough digits to tell different ones apart."""
    size = max((abs(value) for value in values if math.isfinite(value)), default=0)
    different = len({repr(value + 0.0) for value in values})  # adding zero turns -0.0 into 0.0
    for divisor, name in (scale(unit, size), (1, unit or "")):
        for digits in range(4, 18):
            texts = [_figures(value / divisor, digits) for value in values]
            if len(set(texts)) == different and _shows_the_gap(values, texts, divisor):
                pairs = zip(values, texts, strict=True)
                return [f"{text} {name}".strip() if math.isfinite(v) else text for v, text in pairs]
    return [repr(value) for value in values]


def _shows_the_gap(values: list[float], texts: list[str], divisor: float) -> bool:
    """The first two must differ as printed by about as much as they do: not 10.89 and 10.9."""
    if len(values) < 2 or not math.isfinite(gap := (values[1] - values[0]) / divisor):
        return True
    old, new = (float(text.replace(",", "")) for text in texts[:2])
    return abs(new - old - gap) <= _ROUNDING * abs(gap)


def amount(value: float, unit: str | None) -> str:
    return amounts([value], unit)[0]


def percent(ratio: float | None, limit: float | None = None) -> str:
    """Write a signed percentage. It never reads as zero, nor as the `limit`, unless it is."""
    if ratio is None or not math.isfinite(ratio):
        return ""
    if abs(ratio) >= 10_000:
        return "over +1,000,000%" if ratio > 0 else "under -1,000,000%"
    if abs(ratio) >= 10:
        return f"{100 * ratio:+,.0f}%"
    if ratio == 0:
        return "0%"
    limit = limit or 0
    misleading = (0, round(100 * limit, 9))
    for decimals in range(1, 7):
        shown = round(100 * ratio, decimals)
        is_close = abs(shown - 100 * ratio) <= _ROUNDING * abs(100 * ratio)
        if is_close and (abs(shown) not in misleading or abs(ratio) == limit):
            return f"{shown:+.{decimals}f}%"
    return f"{100 * ratio:+.12f}".rstrip("0") + "%" if abs(ratio) > 1e-14 else "about 0%"


def share(ratio: float) -> str:
    return f"{100 * ratio:.6g}%"


def limit(rule: Rule) -> str:
    if rule.rtol == rule.atol == 0:
        return "exact"
    bad, good = {"lower": ("+", "-"), "higher": ("-", "+"), "none": ("±", "±")}[rule.direction]
    parts = []
    if rule.rtol:
        parts.append(share(rule.rtol))
    if rule.atol:
        parts.append(amount(rule.atol, rule.unit))
    text = " + ".join(parts)
    if rule.two_sided and rule.rtol_better is not None and good != bad:
        return f"{bad}{text}, {good}{share(rule.rtol_better)}"
    return f"{'±' if rule.two_sided else bad}{text}"


def sparkline(differences: list[float], width: int = 12) -> str:
    """Draw the size of the difference along a curve. Each bar is the largest in its stretch."""
    sizes = [abs(value) if math.isfinite(value) else 0.0 for value in differences]
    top = max(sizes, default=0)
    if len(sizes) < 3 or top == 0:
        return ""
    bars = min(width, len(sizes))
    stretches = (sizes[i * len(sizes) // bars : (i + 1) * len(sizes) // bars] for i in range(bars))
    return "".join(_BARS[round(max(part) / top * (len(_BARS) - 1))] for part in stretches)


def shift(moved: Shift) -> str:
    change = percent(moved.change, moved.limit)
    return f"{change} on average over steps {moved.first_step} to {moved.last_step}"


def creep(come: Creep) -> str:
    """Write how far a number has come, such as "+33.8% over 5 refreshes since March"."""
    month = f"{come.date:%B}" if come.date.year == datetime.now(UTC).year else f"{come.date:%B %Y}"
    refreshes = "1 refresh" if come.refreshes == 1 else f"{come.refreshes:,} refreshes"
    return f"{percent(come.change) or 'changed'} over {refreshes} since {month}"
