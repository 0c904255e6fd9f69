"""Tests which errors count as an overflow, and the figures that are read from them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.upstream.refusals import Overflow, overflow_of

MAXIMUM = "This model's maximum context length is 4096 tokens. However, "
WORDINGS = [
    (MAXIMUM + "your messages resulted in 5000 tokens.", 4096, 5000),
    (MAXIMUM + "you requested 5100 tokens (5000 in the messages, 100 in the completion).", 4096, 5000),
    (MAXIMUM + "you requested 5100 tokens.", 4096, None),
    (MAXIMUM + "your request has 5000 input tokens.", 4096, 5000),
    (MAXIMUM + "you requested 9 output tokens and your prompt contains at least 4088 input tokens.", 4096, None),
    ("Input tokens exceed the configured limit of 272,000 tokens.", 272_000, None),
    ("Your input exceeds the context window of this model.", None, None),
    ("prompt is too long: 210000 tokens > 200000 maximum", 200_000, 210_000),
    ("input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000", 200_000, 190_000),
    ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", 1_048_576, 1_200_000),
    ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32_768, 40_000),
    ("You passed 4097 input tokens. However, the model's context length is only 4096 tokens", 4096, None),
    ("The decoder prompt (length 5000) is longer than the maximum model length of 4096.", 4096, 5000),
    ("request (5031 tokens) exceeds the available context size (2048 tokens)", 2048, 5031),
    ("This model's maximum prompt length is 131072 but the request contains 140000 tokens.", 131_072, 140_000),
    ("Input is too long for requested model.", None, None),
    ("InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]", 30_720, None),
    ("Prompt exceeds max length", None, None),
    ("invalid params, context window exceeds limit (2013)", None, None),
    ("Input length (9000 tokens) exceeds the maximum allowed length (4096 tokens).", 4096, None),
    ("Tokens to keep from the prompt are greater than the context length (n_keep: 5000>= n_ctx: 4096).", 4096, None),
    ("The context overflows: the model is loaded with context length of only 4096 tokens", 4096, None),
    ("Too many input tokens", None, None),
    ("This conversation does not fit in the limit of 32,000 tokens", 32_000, None),
]
WRAPPINGS = [
    lambda text: json.dumps({"error": {"message": text}}),
    lambda text: json.dumps([{"error": {"code": 400, "message": text}}]),
    lambda text: json.dumps({"object": "error", "message": text}),
    lambda text: json.dumps({"error": text}),
    lambda text: json.dumps({"error": {"message": "Provider returned error", "metadata": {"raw": text}}}),
    lambda text: text,
]


def error(**fields):
    return json.dumps({"error": fields}).encode()


@pytest.mark.parametrize(("text", "limit", "prompt"), WORDINGS)
def test_each_wording_is_recognised_however_it_is_wrapped(text, limit, prompt):
    assert {overflow_of(400, wrap(text).encode()) for wrap in WRAPPINGS} == {Overflow(limit, prompt)}


def test_a_code_is_enough_and_llama_cpps_fields_are_read():
    assert overflow_of(400, error(message="No.", code="context_length_exceeded")) == Overflow()
    body = error(message="No.", type="exceed_context_size_error", n_ctx=2048, n_prompt_tokens=3000)
    assert overflow_of(500, body) == Overflow(2048, 3000)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, error(message=MAXIMUM)),
        (413, error(message="Request too large on tokens per minute (TPM): Limit 6000", code="rate_limit_exceeded")),
        (400, error(message="Too many tokens, please wait before trying again.")),
        (200, error(message="The prompt is too long for your quota", code=429)),
        (413, error(message="Request exceeds the maximum allowed number of bytes.", type="request_too_large")),
        (400, error(message="max_tokens is too large: this model supports at most 4096 completion tokens")),
        (400, error(message="Invalid 'messages[2].name': string too long. Expected a maximum length of 64.")),
        (400, error(message="Invalid 'messages': array too long. Expected an array with maximum length 2048.")),
        (400, error(message="The input image is too large: its length exceeds 8000 pixels")),
        (500, error(message="context deadline exceeded")),
        (400, error(message="Invalid role", input="what does 'maximum context length is 5' mean?")),
    ],
)
def test_a_rate_limit_or_another_refusal_is_no_overflow(status, body):
    assert overflow_of(status, body) is None


@settings(derandomize=True, deadline=None, database=None)
@given(st.binary() | st.text("0123456789, ()>+").map(lambda text: f"prompt is too long: {text} maximum".encode()))
def test_any_body_gives_positive_figures_or_none(body):
    overflow = overflow_of(400, body) or Overflow()
    assert all(figure is None or figure > 0 for figure in (overflow.limit, overflow.prompt_tokens))
