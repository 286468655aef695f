"""Tell the sizes of a sweep, each of which is a row, from the steps of a curve."""

import re
from collections.abc import Iterable
from itertools import pairwise

from bot.model import default_rule
from bot.model.packed import Array
from bot.readers.values import plain_name

_SIZE = re.compile(
    r"(.*_)?((batch|img|image|input|output|block|chunk|message|msg|hidden|problem|matrix|world)_?"
    r"sizes?|(seq|sequence|input|output|prompt|context|ctx|gen)_?len(gth)?s?|resolutions?|bs"
    r"|concurrency|threads|workers|gpus|nodes|ranks?|(request|strategy)_rate)"
    r"|sizes?|imgsz|rate|height|width|length|dim|[io]sl|[mnk]|n_(ctx|prompt|gen)"
)


def names_a_size(name: str) -> bool:
    return bool(_SIZE.fullmatch(plain_name(name)))


def has_loss(names: Iterable[str]) -> bool:
    return any(default_rule(name).kind == "loss" for name in names)


def is_sweep(keys: Array, above: str, names: Iterable[str]) -> bool:
    """Steps are about evenly spaced, and sizes grow ever faster. `above` is the key over them."""
    if len(keys) > 64 or not (names_a_size(above) or _spread_out(sorted(map(int, keys)))):
        return False
    return not has_loss(names)


def _spread_out(keys: list[int]) -> bool:
    if len(keys) < 2 or keys[0] < 1:
        return False
    if keys[-1] > 2 and all(key.bit_count() == 1 for key in keys):
        return True
    gaps = [after - before for before, after in pairwise(keys)]
    return len(gaps) > 1 and gaps == sorted(gaps) and gaps[-1] > max(keys[1], gaps[0] + 1)
