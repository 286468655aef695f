"""Add an entry to a CI file's `include`, and leave the rest as it is written. There is no I/O.

It goes by YAML's events, so GitLab's own tags and an anchor that is set twice are no obstacle.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

import yaml

from bot.errors import ConfigError

Node = Sequence[yaml.Event]  # all the events of one value
Entry = Mapping[str, object]
_MRBOT = re.compile(r"(^|/)mrbot(\.yml$|@)")
_BOM = "\ufeff"


def has_mrbot(data: bytes) -> bool:
    _, value = _include(_root(_events(_text(data))))
    return any(_MRBOT.search(getattr(event, "value", "")) for event in value)


def as_block(entries: Sequence[Entry]) -> str:
    return "include:\n" + "".join(_item(entry, 2) for entry in entries)


def inline(entry: Entry) -> str:
    return json.dumps(entry)


def added(data: bytes, entry: Entry) -> bytes:
    """The entry comes first, so that the project's other includes can override its jobs."""
    text = _text(data)
    events = _events(text)
    root, newline = _root(events), "\r\n" if "\r\n" in text else "\n"
    wanted = _meaning(_root_with(root, entry))
    for start, end, new in _edits(text, root, entry):
        edited = text[:start] + new.replace("\n", newline) + text[end:]
        try:
            if _meaning(_root(_events(edited))) == wanted:
                return (_BOM * data.startswith(_BOM.encode()) + edited).encode()
        except ConfigError:
            continue
    raise ConfigError("its `include` is written in a way that mrbot cannot add to")


def _text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError("it is not UTF-8") from None


def _events(text: str) -> list[yaml.Event]:
    """GitLab reads with libyaml too, which takes tabs that the parser in Python refuses."""
    try:
        return list(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except yaml.YAMLError:
        raise ConfigError("it is not valid YAML") from None


def _nodes(events: Node) -> Iterator[Node]:
    """Split events into the values that stand side by side in them."""
    start = depth = 0
    for index, event in enumerate(events):
        depth += isinstance(event, yaml.CollectionStartEvent | yaml.DocumentStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent | yaml.DocumentEndEvent)
        if depth == 0:
            yield events[start : index + 1]
            start = index + 1


def _pairs(mapping: Node) -> dict[str, tuple[Node, Node]]:
    nodes = list(_nodes(mapping[1:-1]))
    return {
        getattr(k[0], "value", ""): (k, v) for k, v in zip(nodes[::2], nodes[1::2], strict=True)
    }


def _is_empty(node: Node) -> bool:
    return not node or getattr(node[0], "value", None) == ""


def _root(events: Node) -> Node:
    """Return the mapping that holds the jobs, which follows the `spec` header if there is one."""
    documents = [document[1:-1] for document in _nodes(events[1:-1])]
    if len(documents) > 1 and list(_pairs(documents[0])) == ["spec"]:
        del documents[0]
    if not documents or _is_empty(documents[0]):
        return []
    if not isinstance(documents[0][0], yaml.MappingStartEvent):
        raise ConfigError("it is no mapping of jobs")
    return documents[0]


def _include(root: Node) -> tuple[Node, Node]:
    pairs = _pairs(root)
    merges = "<<" in pairs and any(getattr(event, "value", "") == "include" for event in root)
    if merges and "include" not in pairs:
        raise ConfigError("its `include` may come from `<<`")
    key, value = pairs.get("include", ([], []))
    if value and isinstance(value[0], yaml.AliasEvent):
        lists = (event for event in root if isinstance(event, yaml.SequenceStartEvent))
        if any(event.anchor == value[0].anchor for event in lists):
            raise ConfigError("its `include` is an alias of a list")
    if value and getattr(value[0], "tag", None):
        raise ConfigError("its `include` has a tag")
    return key, value


def _meaning(events: Node) -> list[tuple[object, ...]]:
    return [(type(e), *(getattr(e, key, None) for key in ("value", "anchor"))) for e in events]


def _root_with(root: Node, entry: Entry) -> Node:
    """Give the events that the edited file must have."""
    own = _root(_events(as_block([entry])))
    key, value = _include(root)
    if not key:
        return [*root[:1], *own[1:-1], *root[1:]] if root else own
    before, after = root[: root.index(value[0])], root[root.index(value[-1]) + 1 :]
    if isinstance(value[0], yaml.SequenceStartEvent):
        return [*before, value[0], *own[3:-2], *value[1:], *after]
    return [*before, *own[2:-2], *([] if _is_empty(value) else value), own[-2], *after]


def _item(entry: Entry, column: int) -> str:
    return _indented(yaml.safe_dump([entry], sort_keys=False, width=1000), column)


def _indented(lines: str, column: int) -> str:
    return re.sub(r"(?m)^(?=.)", " " * column, lines)


def _start(node: Node) -> int:
    return int(node[0].start_mark.index)  # type: ignore[union-attr]


def _end(node: Node) -> int:
    return int(node[-1].end_mark.index)  # type: ignore[union-attr]


def _edits(text: str, root: Node, entry: Entry) -> Iterator[tuple[int, int, str]]:
    """Yield what could replace a span of the text, the neatest first."""

    def column(index: int) -> int:
        return index - text.rfind("\n", 0, index) - 1

    def is_flow(node: Node) -> bool:
        return bool(getattr(node[0], "flow_style", False))

    key, value = _include(root)
    flow = inline(entry)
    if not root:
        yield len(text), len(text), "\n" * bool(column(len(text))) + as_block([entry])
    elif not key and is_flow(root):
        yield _end(root[:1]), _end(root[:1]), f'"include": [{flow}], '
    elif not key:
        first = _start(root[1:])
        line = first - column(first)
        # A comment stays with its key, and the one that opens the file stays at the top.
        if comment := re.search(r"\n\r?\n((?: *#.*\n)+)\Z", text[:line]):
            line = comment.start(1)
        yield line, line, _indented(as_block([entry]), column(first)) + "\n"
    elif isinstance(value[0], yaml.SequenceStartEvent) and is_flow(value):
        yield _end(value[:1]), _end(value[:1]), flow + ", " * (len(value) > 2)
    elif is_flow(root):
        start, end = _start(value), _end(value)
        yield start, end, f"[{flow}, {text[start:end]}]".replace("\r\n", "\n")
    else:
        start, margin = _start(value), column(_start(key))
        below = text.find("\n", _end(key)) + 1 or len(text)
        if _is_empty(value) or isinstance(value[0], yaml.SequenceStartEvent):
            dash = re.compile(r"(?m)^ *(?=-\s)").search(text, below)
            indent = len(dash[0]) if dash and not _is_empty(value) else margin + 2
            yield below, below, "\n" * bool(column(below)) + _item(entry, indent)
        elif start < below:  # one value on the key's line becomes the second of a list
            colon = len(text[:start].rstrip(" \t"))
            for indent in (margin + 2, margin):
                yield colon, start, f"\n{_item(entry, indent)}{' ' * indent}- "
        else:
            line, indent = start - column(start), max(column(start) - 2, margin)
            rest = text[start : _end([e for e in value if _start([e]) < _end([e])])]
            shift = " " * (indent + 2 - column(start))
            moved = rest.replace("\r\n", "\n").replace("\n", f"\n{shift}")
            yield line, start + len(rest), f"{_item(entry, indent)}{' ' * indent}- {moved}"
