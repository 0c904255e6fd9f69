"""Hypothesis settings, and valid histories of every shape."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.support.conversations import assistant, small_talk, tool_round, user

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))

_PROSE = " ".join(message["content"] for message in small_talk(60))
prose = st.builds(
    lambda start, length: _PROSE[start : start + length] + ".",
    st.integers(0, 2000),
    st.sampled_from([20, 20, 200, 200, 900, 3000, 20_000]),
)
rounds = st.lists(prose, min_size=1, max_size=4).map(lambda results: tool_round(*results))


@st.composite
def histories(draw):
    messages = []
    for _ in range(draw(st.integers(1, 8))):
        steps = [message for step in draw(st.lists(rounds, max_size=3)) for message in step]
        messages += [user(draw(prose)), *steps, assistant(draw(prose))]
    return messages[:-1]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(max_size=8), values, max_size=3),
    max_leaves=8,
)
