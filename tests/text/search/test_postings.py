"""The word index finds its chunks, also as earlier releases stored it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.text.search.postings import WordIndex, is_code, literals, postings_of
from context_mode.text.search.query import Query

PARTS = {"a": ["red fox", "red red hen"], "b": ["grey fox"], "c": ["hen", "owl", "red owl"], "d": ["fox"]}


def index_of(names, index=None):
    return (index or WordIndex()).extended([(postings_of(PARTS[name]), len(PARTS[name])) for name in names])


def codes(text):
    return list(filter(is_code, literals(text)))


@pytest.mark.parametrize("text", ["E-4012", "e4012", "(E_4012).", "错误Ｅ－４０１２了", "E\u20114012"])
def test_a_code_is_the_same_however_it_is_typed(text):
    assert codes(text) == ["#e4012"]


def test_amounts_years_and_words_are_not_codes():
    assert codes("A well-known 30-day offer at 10am on the 3rd, in 2024, for 5000 or 12.") == []


def test_the_index_names_the_holders_of_a_word():
    assert index_of("abc").holders("red").tolist() == [0, 1, 5]


def test_postings_of_format_1_still_read():
    index = WordIndex().extended([(bytes.fromhex("010000101407e1121100004003312885"), 2)])
    assert index.holders("hen").tolist() == [1]


def test_damaged_postings_name_no_passage_outside_their_document():
    index = WordIndex().extended([(postings_of(["owl", "owl"]) + b"\xff" * 11, 1)])
    assert index.holders("owl").tolist() == [0]


@settings(derandomize=True, deadline=None, database=None)
@given(st.permutations("abcd"), st.integers(0, 4))
def test_an_index_does_not_depend_on_its_history(names, count):
    grown = index_of(names[2:], index_of(names[:2]))
    kept = grown.first(sum(len(PARTS[name]) for name in names[:count]))
    assert kept.postings.tolist() == index_of(names[:count]).postings.tolist()


# What the first release stored for one sentence on refunds in each of the languages below.
FIRST_RELEASE = bytes.fromhex(
    "0100008053fc6c72010000f07eb5f85601000060ac5ae6a001000090220fd424110000c0f9624488110000b0a947ddd31100005029abff6e"
    "110000909cb1775f110000306f506dee110000707766a2f6110000007e494be511000010a01365fe11000040386c2edc110000604063babe"
    "110000b0eb88209912000010a4684969110000e02c26622511000080c422175f110000100eb2c23e110000106a47b0211100000010242375"
    "11000090415bdddb110000d09310306211000010bf89ebaa11000050ed5e9227110000000ce92fdd210000207857374821000000facb9a0d"
    "21000020e7391ff1210000d092789958310000505b67bd42310000605822ad02310000a00496ad4131000040276fbaff31000010e5d450f0"
    "310000d0464c0171310000c072a92d0a31000090bee51d07310000f07ebdc1d131000040d64bd2b931000020190d382231000030abb5168b"
    "310000302c95e16131000070a71e9668310000805dedfdeb310000d03fedb160310000f090028f4141000000de0c903e4100003095417f38"
    "410000b0d1fc086a41000090be0f3e51410000e00388ee884100007098cce92151000050740fc51251000060a90437d1510000304f13ee73"
    "510000c08cc297d2"
)


@pytest.mark.parametrize(
    ("number", "question"),
    list(
        enumerate(
            ["A refund?", "退款多久？", "Сколько занимает возврат?", "คืนเงินกี่วัน", "환불 기간?", "كم يستغرق الاسترداد؟"]
        )
    ),
)
def test_an_index_of_the_first_release_still_answers(number, question):
    found = WordIndex().extended([(FIRST_RELEASE, 6)]).match(Query.of(question).words)
    assert found.coverage.argmax() == number and found.coverage[number] > 0.4


def test_an_index_that_grows_counts_each_chunks_keys_and_those_that_it_is_first_to_hold():
    texts = ["ox elk", "elk", "yak ox emu", "emu ant"]
    index = WordIndex()
    for text in texts:
        index = index.extended([(postings_of([text]), 1)])
    whole = WordIndex().extended([(postings_of(texts), 4)])
    assert index.postings.tolist() == whole.postings.tolist()
    assert index.lengths.tolist() == whole.lengths.tolist() == [2, 1, 3, 2]
    assert index.debuts.tolist() == whole.debuts.tolist() == [2, 0, 2, 1]
