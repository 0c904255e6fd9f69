"""Passwords and keys stay out of memory. Those here are made up, and are put together so that no scanner minds."""

from dataclasses import replace

import pytest

from context_mode.context.prompt.injected import Remembered
from context_mode.memory.quoting import Quote
from context_mode.memory.reading import LONGEST_TEXT, message_of
from context_mode.memory.secrets import LEFT_OUT, redacted, secrets_in

RANDOM = "q7Lm2Xv9Rt4Kp8Zc1Nb6Wd3Hs5Jf0GyAeUi"


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("Why does postgres://shop:{}@db.example/shop fail?", "Tr0mb0ne77x"),
        ("I use redis://:{}@cache:6379.", "p@ss!word"),
        ("DB_PASSWORD={}\nDB_HOST=db", "hunter2"),
        ('{{"user": "ann", "password": "{}"}}', "sunflower"),
        ("password: {}", "swordfish"),
        ("Server=db;User Id=sa;Password={};Encrypt=true", "Zx9!kdo3"),
        ("My password is {}.", "swordfish"),
        ("The wifi password at the office is {}, is that strong?", "Blue7Heron"),
        ("my pin is {}", "4821"),
        ("mysql -u root -p{} shop", "S3cr3tPw9"),
        ("curl -u bob:{} https://example.org", "S3cr3tPw9"),
        ("Mein Passwort lautet {}.", "Sonne!2024"),
        ("Mi contraseña es {} y no funciona.", "Girasol88"),
        ("Мой пароль {}", "Podsolnuh77"),
        ("我的密码是{}，安全吗？", "Kuihua2024"),
        ("パスワードは{}です。", "himawari99"),
        ("Authorization: Bearer {}", RANDOM),
        ("I get a 401 with {}.", "sk-proj-" + RANDOM),
        ("Is {} still valid?", "sk-ant-" + "api03-" + RANDOM + "-" + RANDOM),
        ("git clone fails with {}", "ghp" + "_" + RANDOM + "x"),
        ("The id is {}.", "AKIA" + "Q7LM2XV4RT4KP5ZC"),
        ("Use {} for the bot.", "xoxb" + "-123456789012-1234567890123-q7lm2xv9rt4kp8zc1nb6wd3h"),
        ("api_key = '{}'", "9f86d081884c7d659a2feaa0c55ad015"),
        ("-----BEGIN RSA " + "PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "MIIEowIBAAKCAQEAsecret\nabcd"),
    ],
)
def test_a_secret_is_left_out(form, secret):
    text = form.format(secret)
    clean = redacted(text, secrets_in(text))
    assert LEFT_OUT in clean and secret[-6:] not in clean and secret[:6] not in clean


@pytest.mark.parametrize(
    "text",
    [
        "My locker at the rowing club is number 7741.",
        "I forgot my password again. It happens every 2 weeks.",
        "My password is too short, they say.",
        "How do I hash a password with argon2id in Python 3.12?",
        "password = input()\napi_key = os.environ['KEY']\ntoken: ${TOKEN}",
        "The bug came with commit 4d7918f284008e33bd097bef6f05279ce32274e1.",
        "The order is 123e4567-e89b-12d3-a456-426614174000.",
        "See https://example.org/docs/Getting-Started/Version2/Install_Guide for more.",
        "The model has a token limit of 128,000.",
        "I bought a ski pass for 2024-2025.",
        "The secret of good bread is a 24-hour rise.",
    ],
)
def test_ordinary_text_is_kept_whole(text):
    assert redacted(text, secrets_in(text)) == text


@pytest.mark.timeout(60)
@pytest.mark.parametrize("run", ["请", "password: ", "://a:", "aB3/"])
def test_the_longest_message_that_is_remembered_is_searched_whatever_it_repeats(run):
    assert "Blue7Heron" in secrets_in(run * (LONGEST_TEXT // len(run)) + "\nMy password is Blue7Heron.")


def test_neither_the_message_nor_a_reply_that_repeats_the_secret_stores_it(ann):
    told = "Why can't I connect with postgres://shop:Tr0mb0ne77x@db.example/shop?"
    ann.talk(told, "Try the VPN.", "It still fails.", "Check that Tr0mb0ne77x is typed rightly.")
    assert not [row for row in ann.page().memories if "Tr0mb0ne77x" in row.text]
    assert "db.example" in ann.talk("Which Postgres host did I try to connect to?")


def test_a_secret_that_an_earlier_release_stored_is_left_out_when_it_is_quoted():
    stored = replace(message_of("user", "My password is Blue7Heron."), is_redacted=False)
    assert Quote(Remembered("", 0, "", 0, len(stored.text), 0, ""), stored).text == f"My password is {LEFT_OUT}."
