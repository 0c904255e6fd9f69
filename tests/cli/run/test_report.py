"""What `run` reports from the counters that its proxy noted."""

import click
import pytest

from context_mode.cli import run

UNPRICED = {"requests": 1, "tokens_before": 9000, "tokens_after": 3000, "unpriced_requests": 1}
PRICED = UNPRICED | {"unpriced_requests": 0, "priced_requests": 1, "cost": 0.03, "cost_without_proxy": 0.05}
ESTIMATED = PRICED | {"estimated_requests": 1}
REPORTED = PRICED | {"reported_tokens": 3000}


@pytest.fixture
def report(tmp_path):
    def report(*counted, unfinished=""):
        ledger = tmp_path / "ledger"
        for counters in counted:
            run.add_to_ledger(ledger, "session", counters)
        ledger.write_text(ledger.read_text() + unfinished)
        with click.Context(run.command):
            return "\n".join(run.report(ledger))

    return report


def test_a_summary_is_on_the_bill_and_a_higher_cost_is_called_one(report):
    said = report(REPORTED, {"side_calls": 1, "side_tokens": 4000, "side_cost": 0.04})
    assert "$0.0700, against about $0.0500 without the proxy: 40% more" in said
    assert "The cost without the proxy is estimated" in said
    assert "7,000 sent, against 9,000 without" in said
    assert "Not in the cost" not in said
    assert "no usage" not in said


def test_with_no_price_there_are_tokens_and_no_dollars(report):
    said = report(UNPRICED, UNPRICED)
    assert "6,000 sent, against 18,000 without" in said
    assert "cost: unknown" in said
    assert "$" not in said


def test_a_model_newer_than_the_price_list_gets_a_share_and_no_dollars(report):
    request = UNPRICED | {"reported_tokens": 3000, "relative_cost": 300, "relative_cost_without_proxy": 1000}
    said = report(request, {"side_calls": 1, "relative_cost": 100})
    assert "about 40% of that without the proxy" in said
    assert "estimated from its family's" in said
    assert "$" not in said


def test_requests_without_a_price_or_a_reported_usage_are_counted_apart(report):
    said = report(REPORTED, ESTIMATED, UNPRICED, UNPRICED)
    assert "Not in the cost: 2 requests" in said
    assert "cost: about $0.0600" in said
    assert "no usage for 1 request," in said


def test_a_line_that_a_killed_proxy_left_unfinished_costs_only_itself(report):
    assert report(REPORTED, unfinished='["second", {"requ').startswith("1 request,")
