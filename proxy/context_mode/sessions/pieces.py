"""Stores a long text as a tree of pieces, so that two texts that differ in a clock share nearly all of it.

Where a piece ends depends only on the bytes just before, so an insertion moves no later boundary. These values are part
of the stored format: `=` and a piece's bytes, or `+` and the names of a branch's children. No JSON starts with either.
"""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b

import numpy as np

from context_mode.text.pauses import pausing

LEAF, BRANCH = b"=", b"+"
NAME_LENGTH = 16
WINDOW = 24
SHORTEST, USUAL_REST, LONGEST = 128, 256, 2048
CHILDREN = 8
_SCRAMBLED = np.array(
    [int.from_bytes(blake2b(bytes([byte]), digest_size=2).digest()) for byte in range(256)], np.uint16
)


def split(name: str, data: bytes) -> dict[str, bytes]:
    """Every node by its name. The root has `name`."""
    nodes: dict[str, bytes] = {}
    level = [_add(nodes, LEAF + piece) for piece in pausing(_pieces(data))]
    while len(level) > CHILDREN:
        level = [_add(nodes, _branch(children)) for children in _groups(level)]
    return nodes | {name: _branch(level)}


def children_of(node: bytes) -> list[str]:
    names = node[1:].decode(errors="replace") if node.startswith(BRANCH) else ""
    return [names[at : at + NAME_LENGTH] for at in range(0, len(names), NAME_LENGTH)]


def joined(name: str, nodes: Mapping[str, bytes]) -> bytes:
    """Also of a text that was stored whole. Raises `KeyError` if a part is missing."""
    node = nodes[name]
    if node.startswith(BRANCH):
        return b"".join(joined(child, nodes) for child in children_of(node))
    return node.removeprefix(LEAF)


def _pieces(data: bytes) -> Iterator[bytes]:
    sums = np.cumsum(_SCRAMBLED[np.frombuffer(data, np.uint8)], dtype=np.uint16)
    ends = np.flatnonzero((sums[WINDOW:] - sums[:-WINDOW]) % USUAL_REST == 0) + WINDOW
    start = 0
    for end in [*ends.tolist(), len(data)]:
        if end - start >= SHORTEST or end == len(data):
            yield from (data[at : min(end, at + LONGEST)] for at in range(start, end, LONGEST))
            start = end


def _groups(names: Sequence[str]) -> Iterator[Sequence[str]]:
    """Like a piece, a group ends where its own content says."""
    start = 0
    for end, name in enumerate(names, 1):
        is_ended = end - start > 1 and int(name[0], 16) % CHILDREN == 0
        if is_ended or end - start == 4 * CHILDREN or end == len(names):
            yield names[start:end]
            start = end


def _branch(children: Sequence[str]) -> bytes:
    return BRANCH + "".join(children).encode()


def _add(nodes: dict[str, bytes], node: bytes) -> str:
    name = blake2b(node, digest_size=NAME_LENGTH // 2).hexdigest()
    nodes[name] = node
    return name
