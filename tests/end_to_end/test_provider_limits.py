"""Providers as they really are: limits that they do not state, and fields that they refuse."""

import base64
import random
import re
from collections import Counter

import openai
import pytest

from context_mode.formats import CHAT
from tests.support.app import App
from tests.support.cluster import KEYS
from tests.support.conversations import SYSTEM, assistant, small_talk, user
from tests.support.loopback import Delay, Raw, event, eventually, refusal

LONG = [SYSTEM, *small_talk(60), user("Go on.")]


def medium(seed):
    return [SYSTEM, *small_talk(24, seed), user("Go on.")]


def recorded(app, sent):
    app.proxy.admin.get(f"/requests/{sent.header('request')}").raise_for_status()
    return sent


def reporting(tokens):
    def answer(call):
        call.tokens = tokens(call)
        return "Noted."

    return answer


def test_one_enlarged_prompt_teaches_nothing_and_three_teach_only_their_own_tenant(servers):
    app = App(servers.replicas[0], servers.model)
    app.answer = reporting(lambda call: 3 * call.tokens)
    short = [SYSTEM, *small_talk(7), user("Search the web.")]
    recorded(app, app.send(short, key=KEYS["red"]))
    assert recorded(app, app.send(medium(1), key=KEYS["red"])).messages == medium(1)
    recorded(app, app.send(short, key=KEYS["red"]))
    app.answer = lambda call: "Noted."
    assert app.send(medium(2), key=KEYS["blue"]).messages == medium(2)
    assert recorded(app, app.send(medium(2), key=KEYS["red"])).messages != medium(2)
    for _ in range(3):
        recorded(app, app.send(short, key=KEYS["red"]))
    assert app.send(medium(3), key=KEYS["red"]).messages == medium(3)


def test_an_answer_from_a_silently_cut_prompt_is_asked_for_again(app):
    app.answer = reporting(lambda call: min(call.tokens, 1200))
    first, second = (app.send(medium(seed)) for seed in (1, 2))
    assert (len(first.attempts), len(second.attempts)) == (2, 1)
    assert "overflow_refitted" in first.degraded
    assert first.call.tokens < 1200 > second.call.tokens


def test_streams_that_were_silently_cut_teach_the_window(app):
    app.answer = reporting(lambda call: min(call.tokens, 1200))
    options = {"stream": True, "body": {"stream_options": {"include_usage": True}}}
    sizes = [recorded(app, app.send(medium(seed), **options)).call.tokens for seed in (1, 2, 3)]
    assert sizes[0] == sizes[1] == 1200 > sizes[2]


def picture(number):
    url = "data:image/png;base64," + base64.b64encode(random.Random(number).randbytes(60_000)).decode()
    return user([{"type": "text", "text": f"Screen {number}."}, {"type": "image_url", "image_url": {"url": url}}])


def test_old_images_are_left_out_after_a_413_and_the_newest_stays(app):
    app.answer = lambda call: Raw(413, "<html>Too large</html>") if len(call.raw) > 200_000 else "Seen."
    history = [picture(0), assistant("Seen."), picture(1), assistant("Seen."), picture(2)]
    first, second = app.send(history), app.send([*history, assistant("Seen."), user("Thanks.")])
    assert (len(first.attempts), len(second.attempts)) == (2, 1)
    assert first.messages[-1] == picture(2)
    assert "Screen 0.\n[Left out to keep the request small: image]" in first.prompt
    assert first.degraded == {"attachments_left_out"}


def test_a_413_that_no_old_attachment_caused_reaches_the_client(app):
    app.answer = lambda call: Raw(413, "<html>Too large</html>")
    with pytest.raises(openai.APIStatusError, match="413"):
        app.send([picture(0)])
    assert len(app.calls) == 1


@pytest.mark.parametrize(("effort", "is_offered"), [(None, False), ("none", True)])
def test_a_chat_that_reasons_on_the_newest_gpt_is_not_given_the_recall_tool(app, effort, is_offered):
    app.name = f"gpt-5.6-{app.name}"
    assert ("tools" in app.send(LONG, policy="lookups", body={"reasoning_effort": effort}).call.body) is is_offered


def test_deepseek_gets_reasoning_on_every_turn_once_the_recall_tool_is_offered(app):
    app.name = f"deepseek-{app.name}"
    replies = [message for message in app.send(LONG, policy="lookups").messages if message["role"] == "assistant"]
    assert replies and all(reply["reasoning_content"] for reply in replies)


def test_a_lowered_limit_takes_the_thinking_budget_down_with_it(app):
    body = app.send(medium(1)[:8], body={"max_tokens": 9000, "thinking": {"budget_tokens": 8000}}).call.body
    assert 1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"] < 4096


def test_a_reasoning_model_is_asked_to_summarise_with_low_effort(app):
    app.name = f"gpt-5.6-{app.name}"
    app.send(LONG, mode="compressed")
    assert {(call.body["reasoning_effort"], "max_tokens" in call.body) for call in app.side_calls} == {("low", False)}


def test_a_summary_is_asked_for_again_under_the_other_name_of_the_limit(app):
    notes = "Confirmed facts:\n- Writers on owls begin with the history."
    app.summarise = lambda call: refusal(400, "Unsupported parameter.") if "max_tokens" in call.body else notes
    assert "summary_failed" not in app.send(LONG, mode="compressed").degraded


def test_embeddings_are_asked_for_in_batches_that_the_provider_takes(app, monkeypatch):
    embed = app.model.pages["/v1/embeddings"]
    limited = lambda call: embed(call) if len(call.body["input"]) <= 10 else refusal(400, "Batch too large.")  # noqa: E731
    monkeypatch.setitem(app.model.pages, "/v1/embeddings", limited)
    history = [{"role": m["role"], "content": f"{m['content']} Row {n}."} for n, m in enumerate(small_talk(60))]
    assert (
        app.send([*history, user("What did you say about owls?")], policy="remote", mode="retrieval").degraded == set()
    )


def test_moonshot_s_streamed_usage_is_read_from_its_choice():
    usage = {"prompt_tokens": 900, "completion_tokens": 4, "cached_tokens": 800}
    last = event({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop", "usage": usage}]})
    read = CHAT.replies.answer_of_stream(last).usage
    assert (read.prompt_tokens, read.cached_tokens) == (900, 800)


def test_a_summary_that_misses_its_deadline_is_kept_and_no_message_is_bought_twice(app):
    app.summarise = lambda call: Delay(0.2, "Confirmed facts:\n- Rows were filed.")
    history = [SYSTEM]
    for number, message in enumerate(small_talk(150)):
        history.append(message | {"content": f"Row R{number}X is filed. {message['content']}"})
    first = app.send([*history[:241], user("Go on.")], policy="hasty", mode="compressed")
    assert "summary_late" in first.degraded
    app.send([*history, user("Go on.")], policy="hasty", mode="compressed")
    eventually(lambda: "R280X" in "".join(call.text for call in app.side_calls))
    stretches = [call.text.rpartition("<conversation>\n")[2] for call in app.side_calls]
    assert max(Counter(row for text in stretches for row in set(re.findall(r"R\d+X", text))).values()) == 1
