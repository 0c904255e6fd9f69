import random

from hypothesis import given
from hypothesis import strategies as st

from context_mode.sessions.pieces import joined, split


@given(st.lists(st.tuples(st.binary(min_size=1, max_size=300), st.integers(1, 300)), max_size=6))
def test_any_bytes_are_joined_as_they_were(parts):
    data = b"".join(part * times for part, times in parts)
    assert joined("root", split("root", data)) == data


def test_a_change_anywhere_in_a_megabyte_adds_a_few_kilobytes():
    data = random.Random(0).randbytes(1_000_000)
    before = split("before", data)
    assert sum(map(len, before.values())) < 1.1 * len(data)
    for at in range(0, len(data) + 1, 125_000):
        after = split("after", data[:at] + b"12:00" + data[at:])
        assert sum(len(node) for name, node in after.items() if name not in before) < 5000
