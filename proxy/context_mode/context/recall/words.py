"""The words that recall matches on: search terms without the words that say nothing of a topic."""

import re
from functools import cache

from context_mode.context.text import terms

_FUNCTION_WORDS = """
a about above after again all also am an and any anything are as at be because been before being between both but by
can could d did didn do does doesn doing don done during each either else ever for from had has have having he her here
hers herself him himself his how i if in into is isn it its itself just let ll m many may me might more most much must
my myself no nor not now of off on once only onto or other our ours out over own re s shall she should since so some
something such t than that the their theirs them themselves then there these they this those through to too under until
up us ve very was wasn we were what when where whether which while who whom whose why will with would you your
yours yourself please thanks thank hello hi hey ok okay yes yeah really kind sort
"""
# The stemmer knows only regular endings, and a question says "did I buy" of a message that says "bought".
_IRREGULAR = """
ate:eat eaten:eat became:become began:begin begun:begin bought:buy broke:break broken:break brought:bring built:build
came:come caught:catch children:child chose:choose chosen:choose drank:drink drawn:draw drew:draw driven:drive
drove:drive fed:feed feet:foot fell:fall felt:feel flew:fly flown:fly forgot:forget fought:fight found:find gave:give
given:give gone:go got:get gotten:get grew:grow grown:grow heard:hear held:hold kept:keep knew:know known:know led:lead
lent:lend lost:lose made:make meant:mean men:man met:meet paid:pay ran:run ridden:ride rode:ride said:say sang:sing
sat:sit saw:see seen:see sent:send shot:shoot slept:sleep sold:sell spent:spend spoke:speak spoken:speak stolen:steal
swam:swim taken:take taught:teach teeth:tooth thought:think threw:throw told:tell took:take went:go woke:wake
women:woman won:win wore:wear worn:wear written:write wrote:write
"""
_CHINESE_FUNCTION_WORDS = re.compile(
    "为什么|怎么样|是不是|有没有|什么|怎么|多少|哪里|哪儿|哪个|哪些|这个|那个|这些|那些|一个|一下|一些|我们|你们|他们|"
    "请问|谢谢|你好|来着|可以|[的了吗呢吧啊呀哦嘛是我你您他她它谁哪这那]"
)
_HAN = re.compile(r"[\u4e00-\u9fff]")


@cache
def _plain_forms() -> dict[str, str]:
    """A term's plain form, which is empty for a function word."""
    stems = terms(_IRREGULAR)
    pairs = zip(stems[::2], stems[1::2], strict=True)
    return dict.fromkeys(terms(_FUNCTION_WORDS), "") | dict(pairs)


def topic_terms(text: str) -> list[str]:
    forms = _plain_forms()
    found = terms(text if text.isascii() else _CHINESE_FUNCTION_WORDS.sub(" ", text))
    return list(filter(None, map(forms.get, found, found)))


def words(text: str) -> list[str]:
    """Chinese gives single characters beside its pairs, since many of its words are one character long."""
    found = topic_terms(text)
    if text.isascii() or not _HAN.search(text):
        return found
    return [term for term in found if not is_character(term)] + _HAN.findall(_CHINESE_FUNCTION_WORDS.sub("", text))


def is_character(word: str) -> bool:
    return len(word) == 1 and "\u4e00" <= word <= "\u9fff"
