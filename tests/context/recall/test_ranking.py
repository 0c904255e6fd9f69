"""Recall puts the likeliest answer first."""

from tests.support.conversations import assistant, exchange, user
from tests.support.recall import first_found, history, recall


def test_meaning_finds_what_shares_no_word():
    folded, question = history("Hello.", "I adopted a puppy.", "Go on."), "Do I own a dog?"
    assert "puppy" in first_found(folded, question)
    assert not recall(folded, question, vectors=False).hits


def test_an_answer_is_found_through_the_name_before_it():
    def visit(name, phone):
        return [*exchange("推荐一家餐馆。", f"可以去{name}。"), *exchange("电话呢？", f"{phone}。")]

    names = ["青竹小馆", "望江楼", "老槐树面庄", "云水居", "三味斋"]
    folded = history(*(visit(name, f"5550{n}") for n, name in enumerate(names)))
    assert "55501" in recall(folded, "望江楼的电话是多少？", budget=160).block


def test_a_second_step_leads_from_a_name_to_its_facts():
    folded = history("林志远是我表弟。", "我邻居喜欢钓鱼。", "我表弟喜欢书法。", "我同事喜欢滑雪。")
    assert "书法" in recall(folded, "林志远有什么爱好？").block


def test_the_wording_says_whose_words_are_wanted():
    folded = history("A Rioja would suit the dinner.", [user("Go on."), assistant("A Barolo would suit the dinner.")])
    assert "Rioja" in first_found(folded, "What did I pick for the dinner?")
    assert "Barolo" in recall(folded, "What did you suggest for the dinner?", budget=80).block


def test_in_a_group_chat_the_named_speaker_comes_first():
    chatter = [*exchange("Ana: Lovely weather, Ben.", "Ben: It is, Ana.")] * 8
    folded = [*chatter, user("Ana: I play the oboe."), *chatter[1:], *exchange("Ana: Nice.", "Ben: I play the drums.")]
    assert "oboe" in first_found([*folded, *chatter], "What does Ana play?")
    assert "drums" in first_found([*folded, *chatter], "What does Ben play?")


def test_recency_breaks_a_tie_but_does_not_beat_a_better_match():
    folded = history("Hello.", "I parked the van by the mill.", "I parked the van by the pond.", "Go on.")
    assert "pond" in first_found(folded, "Where did I just park the van?", vectors=False)
    assert "mill" in first_found(folded, "Did I just park the van by the mill?", vectors=False)


def test_a_question_that_makes_no_sense_alone_borrows_from_the_one_before():
    folded = history("Our venue is Elm Hall, which seats 80.", "Go on.")
    assert "seats 80" in recall(folded, "And how big is it?", tail=exchange("Which is our venue?", "Elm Hall.")).block


def test_among_long_replies_a_question_that_names_no_one_prefers_the_user():
    reply = "A server may use any port, and the choice is a matter of habit."
    folded = history("The server is on port 8421.", [user("Go on."), assistant(reply)])
    assert "8421" in first_found(folded, "Which port does the server use?")


def test_a_message_of_the_users_comes_back_with_its_code():
    code = "\n".join(f"total_{n} = add(left_{n}, right_{n})" for n in range(40))
    said = f"The invoice job crashes on leap days.\n\n{code}"
    others = (f"Is the invoice job number {n} worth a look?" for n in range(40))
    assert said in recall(history(said, *others, turns=1), "When does the invoice job crash?", budget=700).block
