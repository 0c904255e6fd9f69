"""`context-mode stats`, against a running proxy."""

import json
import re

import pytest

from tests.support.conversations import user
from tests.support.operating import Operator, long_chat, operated_proxy

PRICED = {"model": "gpt-4o"}


@pytest.fixture
def app(tmp_path):
    """Starts a proxy of its own, since stats are of a whole server."""
    with operated_proxy(tmp_path) as running:
        yield Operator(*running)


def test_stats_follow_the_traffic_from_none_to_short_to_long(app):
    assert "No requests have been recorded" in app.run("stats").stdout

    short = [app.send([user(f"Hello {n}")], mode="full", body=PRICED) for n in range(5)]
    assert "too short to need the proxy" in app.run("stats").stdout

    long = [app.send(long_chat(), mode="compressed", body=PRICED, user=f"p{n}") for n in range(2)]
    app.send(long_chat(60), policy="extractive")
    for sent, rating in ((short[0], 5), (long[0], 1), (long[0], 2), (long[1], 5)):
        app.run("sessions", "rate", sent.header("request"), rating)
    stats = json.loads(app.run("stats", "--json").stdout)
    compressed, full, hybrid = stats["by_mode"]
    assert [(group["ratings"], group["mean_rating"]) for group in stats["by_policy"]] == [(2, 3.5), (1, 5), (0, None)]
    assert compressed["tokens_per_request"] == int(long[0].header("tokens-after"))
    assert (full["totals"]["saved"], hybrid["totals"]["cost"], stats["totals"]["compactions"]) == (0, None, 3)

    bill = compressed["totals"]
    rows = [app.request(sent) for sent in long]
    assert bill["side_cost"] == pytest.approx(sum(row["side_cost"] for row in rows)) and bill["side_cost"] > 0
    assert bill["cost"] == pytest.approx(sum(row["spending"]["cost"] + row["side_cost"] for row in rows))
    assert bill["saved"] == pytest.approx(bill["cost_without_proxy"] - bill["cost"])

    spreads = stats["spreads"]
    assert (spreads["turns"]["median"], spreads["turns"]["most"], spreads["turns"]["count"]) == (1, 64, 8)
    assert spreads["recall_scores"]["count"] == 1 and spreads["topic_changes"]["most"] > 0
    assert "compaction.threshold" in [suggestion["setting"] for suggestion in stats["suggestions"]]
    assert json.loads(app.run("stats", "--sessions", 2, "--json").stdout)["sessions"] == 2

    app.summarise = lambda call: "Facts:\n" + "- They spoke of comets and of tides.\n" * 300
    app.send(long_chat(), mode="compressed", body=PRICED)
    assert re.search(r"^ +compressed .*% more", app.run("stats").stdout, re.MULTILINE)
