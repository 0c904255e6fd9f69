"""The values that a statement picks where only one can hold: a language, a limit, a tool among its rivals."""

import re
from typing import NamedTuple

from context_mode.context.pins.english_words import LANGUAGE, NUMBER

# A line for each question. Spaces part its answers, and `/` the names of one answer.
_RIVALS = """
    english/英文/英语 chinese/mandarin/中文/汉语 japanese/日文/日语 french/法文/法语 german/德文/德语 \
        korean/韩文/韩语 {languages}
    british/英式 american/美式
    简体/simplified 繁体/traditional
    formal/formally/正式/书面语 informal/informally/casual/casually/口语
    brief/briefly/concise/short/terse/简洁/简短 detailed/verbose/lengthy/longer/详细
    lowercase/小写 uppercase/大写
    bullet/bullets/bulleted/要点/列表 table/tables/表格 prose/段落
    json yaml xml toml csv
    metric/celsius/kilometres/kilometers/公制 imperial/fahrenheit/miles/英制
    tabs/tab/制表符 spaces/空格
    camelcase snake_case kebab-case pascalcase
    postgres/postgresql mysql mariadb sqlite mongodb/mongo dynamodb cassandra
    python java javascript typescript golang rust ruby php kotlin c++ c#
    react vue angular svelte
    django flask fastapi
    npm yarn pnpm
    pip poetry conda uv
    pytest unittest
    jest vitest mocha
    graphql grpc restful
    kafka rabbitmq sqs
    aws azure gcp 阿里云 腾讯云
    pytorch tensorflow jax
    monday/周一 tuesday/周二 wednesday/周三 thursday/周四 friday/周五 saturday/周六 sunday/周日
""".format(languages=LANGUAGE.strip("(?:)").replace("|", " "))
# Read backwards, so that the first mention of a name decides which answer it is.
_ANSWERS = {
    name: (f"rivals {question}", answer.partition("/")[0])
    for question, line in enumerate(_RIVALS.strip().splitlines())
    for answer in reversed(line.split())
    for name in answer.split("/")
}
_RIVAL = re.compile(
    rf"(?<![a-z0-9_])(?:{'|'.join(re.escape(name) for name in _ANSWERS if name.isascii())})(?![a-z0-9_])"
    rf"|{'|'.join(name for name in _ANSWERS if not name.isascii())}"
)
_AMOUNT = re.compile(
    rf"(?<![a-z0-9_])(?P<number>{NUMBER}(?:(?<![a-z])|(?![a-z]))"
    rf"|[一二两三四五六七八九十百千万]{{1,6}}(?=[个条]?[字句段行元块天位]))"
    r"[ -]?[个条]?(?P<unit>(?:word|sentence|paragraph|line|character|bullet|space|day|minute|hour)(?=s?\b)"
    r"|[字句段行天位])?s?"
)
_AT_LEAST = re.compile(r"at least|minimum|(?:more than|over|above) \d|至少|不少于|以上")
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SMALL_NUMBERS = {
    **{word: str(n) for n, word in enumerate(_NUMBER_WORDS, 1)},
    **{word: str(n) for n, word in enumerate("一二三四五六七八九十", 1)},
    "两": "2",
    "a single": "1",
}


class Choice(NamedTuple):
    question: str
    answer: str


def choices_in(plain: str) -> tuple[frozenset[Choice], str]:
    """The choices in lower-case text, and the text without them."""
    bound = "least" if _AT_LEAST.search(plain) else "most"
    found = set()
    for amount in _AMOUNT.finditer(plain):
        number = amount["number"].rstrip(".,").replace(",", "")
        found.add(Choice(f"{bound} {amount['unit'] or 'number'}", _SMALL_NUMBERS.get(number, number)))
    rest = _AMOUNT.sub(" ", plain)
    found.update(Choice(*_ANSWERS[name]) for name in _RIVAL.findall(rest))
    return frozenset(found), _RIVAL.sub(" ", rest)
