"""Requests to forget, and the ways by which something that was removed could come back."""

import pytest

from context_mode.admin.knowledge import add_rule, remove_rule
from tests.support.conversations import exchange
from tests.support.remembering import ALLERGY, LOCKER, WHICH_LOCKER

PHONE = "My phone number is 555-0142."


@pytest.mark.parametrize(
    ("told", "asked"),
    [
        (PHONE, "Please forget my number"),
        (PHONE, "Could you forget my phone number?"),
        (PHONE, "I don't want you to remember my phone number."),
        (PHONE, "Delete my phone number from your memory."),
        (PHONE, "Erase my phone number, please."),
        (PHONE, "Thanks! One more thing: don’t keep my phone number."),
        (PHONE, "I want my phone number deleted."),
        ("I was born on 3 May 1990.", "Forget my birthday."),
        (PHONE, "forget 555-0142"),
        ("You can reach me on +44 7700 900123 after six.", "I'd like you to forget my mobile number."),
        ("Write to me at ann@example.org.", "Forget my email address."),
        ("I live at 12 Elm Street in Leeds.", "Please forget my address."),
        ("I was diagnosed with diabetes last year.", "Please forget that I have diabetes."),
        ("I earn 84,000 a year before tax.", "Forget what I told you about how much I earn."),
        ("My salary is 84,000.", "I shouldn't have shared my salary. Please forget it."),
        ("My sister Anna is getting a divorce.", "Pretend I never told you about my sister's divorce."),
        ("I'm pregnant, due in May.", "Stop remembering anything about my pregnancy."),
        ("Never use emojis in your replies.", "Forget what I said about emojis."),
        ("Meine Handynummer ist 0171 5550142.", "Bitte vergiss meine Nummer."),
        ("Ich bin schwanger.", "Vergiss bitte, dass ich schwanger bin."),
        ("Ich verdiene 84.000 Euro.", "Kannst du bitte vergessen, was ich verdiene?"),
        ("Mijn telefoonnummer is 06 55501420.", "Vergeet mijn telefoonnummer."),
        ("Mi número de teléfono es 655 501 420.", "Por favor, olvida mi número de teléfono."),
        ("Tengo diabetes.", "¿Puedes olvidar que tengo diabetes?"),
        ("Meu CPF é 555.014.200-11.", "Esqueça o meu CPF."),
        ("J'habite au 12 rue des Lilas.", "Oublie mon adresse, s'il te plaît."),
        ("Il mio stipendio è di 3200 euro.", "Dimentica il mio stipendio."),
        ("Mój numer telefonu to 555 014 200.", "Zapomnij mój numer telefonu."),
        ("Моя зарплата 84000 рублей.", "Пожалуйста, забудь про мою зарплату."),
        ("Telefon numaram 0555 014 20 00.", "Lütfen telefon numaramı unut."),
        ("رقم هاتفي هو 5550142.", "من فضلك انس رقم هاتفي."),
        ("मेरा फ़ोन नंबर 5550142 है।", "कृपया मेरा फ़ोन नंबर भूल जाओ।"),
        ("Nomor telepon saya 0812 5550142.", "Tolong lupakan nomor telepon saya."),
        ("Số điện thoại của tôi là 5550142.", "Hãy quên số điện thoại của tôi."),
        ("เบอร์โทรของฉันคือ 5550142", "ช่วยลืมเบอร์โทรของฉัน"),
        ("我的手机号是13855501420。", "请忘记我的电话号码。"),
        ("我有糖尿病。", "把我有糖尿病的事忘掉吧。"),
        ("私の電話番号は090-5550-1420です。", "私の電話番号は忘れてください。"),
        ("제 전화번호는 010-5550-1420입니다.", "제 전화번호는 잊어 주세요."),
    ],
)
def test_a_plain_request_hides_what_it_names_and_nothing_else(ann, told, asked):
    ann.tell(LOCKER, told, ALLERGY, asked)
    assert ann.hidden().get(told) == "forgotten"
    assert {LOCKER, ALLERGY} <= set(ann.said())
    assert told not in ann.talk("What do you know about me?")


@pytest.mark.parametrize(
    "said",
    [
        "Don't forget my phone number.",
        "I always forget my phone number.",
        "Did you forget my phone number?",
        "Never forget my phone number!",
        "How do I make my browser forget my phone number?",
        "Remove my phone number from this letter.",
        "Forget the phone number, which laptop is best?",
        "Forget it.",
        "I get busy and forget that my phone number changed.",
        "Forget my phone number for now.",
        'Translate into French: "Please forget my phone number."',
        "Vergiss meine Telefonnummer nicht.",
        "No olvides mi número de teléfono.",
        "N'oublie pas mon numéro.",
        "Не забудь мой номер.",
        "别忘了我的电话号码。",
        "我忘记了我的电话号码。",
        "電話番号を忘れないでください。",
    ],
)
def test_other_talk_of_forgetting_hides_nothing(ann, said):
    ann.tell(PHONE, said)
    assert ann.said() == [PHONE, said]


@pytest.mark.parametrize(
    "asked",
    ["Please forget that.", "Actually, forget what I just said.", "Vergiss das bitte wieder.", "请忘掉我刚才说的。"],
)
def test_a_request_that_names_nothing_means_the_last_message(ann, asked):
    ann.talk(LOCKER, "Noted.", PHONE, "Thanks, I have 555-0142.", asked)
    assert ann.said() == [LOCKER] and "0142" not in ann.talk("What is my phone number?")


def test_a_request_may_name_several_things_a_conversation_or_everything(ann):
    ann.tell(PHONE, "I live in Ghent.", LOCKER, "Forget my phone number and my address.")
    assert ann.said() == [LOCKER]
    ann.talk(ALLERGY, "Noted.", "I own a kite.", "Nice.", "Please forget this conversation.")
    assert ann.said() == [LOCKER]
    ann.tell("Forget everything you know about me.")
    assert not ann.page().memories


def test_the_rest_of_a_message_that_asks_to_forget_is_remembered(ann):
    ann.tell("I am pregnant.", "Forget that I am pregnant. I have taken up climbing.")
    recalled = ann.talk("What do you know about me?")
    assert "climbing" in recalled and "pregnant" not in recalled


def test_an_operator_can_undo_it_and_the_person_can_tell_it_again(ann):
    ann.tell(PHONE)
    ann.talk("Forget my phone number.", session="asking")
    ann.unhide("555-0142")
    for session in ("asking", "copy"):
        ann.talk("Thanks.", opening=exchange("Forget my phone number."), session=session)
    assert PHONE in ann.talk("What is my phone number?")
    ann.tell("Forget my phone number.", PHONE)
    assert PHONE in ann.talk("What is my phone number?")


def take_out(ann, how):
    ann.remove("7741") if how == "removed" else ann.tell("Forget my locker number.")


@pytest.mark.parametrize("how", ["removed", "forgotten"])
def test_it_does_not_come_back_through_a_copy_of_its_chat(ann, how):
    ann.talk(LOCKER, session="first")
    ann.talk("Thanks.", opening=exchange(LOCKER), session="copied-before")
    take_out(ann, how)
    ann.talk("Thanks.", opening=exchange(LOCKER), session="copied-after")
    assert "7741" not in ann.talk(WHICH_LOCKER)


@pytest.mark.parametrize("how", ["removed", "forgotten"])
def test_it_does_not_come_back_through_a_reply_in_other_words(ann, how):
    turns = [LOCKER, "Got it: 7741.", "Write a note for the door.", "Key for 7741 is at the desk."]
    ann.talk(*turns, session="first")
    ann.talk(WHICH_LOCKER, "That would be no. 7741. Enjoy the rowing!")
    take_out(ann, how)
    ann.talk(
        "Which one was it?", "Locker 7741.", opening=[*exchange(*turns[:2]), *exchange(*turns[2:])], session="first"
    )
    assert not [row.text for row in ann.page().memories if "7741" in row.text]
    assert "Write a note for the door." in ann.said()


def test_a_removal_hides_nothing_that_only_has_a_like_number(ann):
    others = ["The sofa cost 2,000 euros.", "I ran 100 km in 2024."]
    ann.tell(*others, "I earned 84,000 euros in 2024, and saved 100.")
    ann.talk("What does a kitchen cost?", "About 9,000, with 100 tiles.")
    ann.remove("84,000")
    assert not ann.hidden()


def test_a_reply_that_builds_on_a_memory_is_remembered_whole(ann):
    ann.tell("We finally moved to Porto last week.")
    reply = "In Porto, try a francesinha at the market. It costs about 12 euros."
    assert "Porto" in ann.talk("What should I eat near me?", reply)
    assert reply in [row.text for row in ann.page().memories]


def test_a_removed_name_does_not_come_back_through_a_reply(ann):
    ann.tell("We finally moved to Porto last week.")
    ann.talk("What should I eat in my new home town?", "Since you are in Porto, try a francesinha at the market.")
    ann.remove("Porto")
    assert "Porto" not in ann.talk("What should I eat in my new home town?")


def test_a_removed_long_term_rule_stays_out_of_memory_until_it_is_added_again(ann):
    rule = "Always answer in French."
    ann.talk("From now on, reply in French.", "I will always answer in French.")
    ann.run(remove_rule(ann.admin, "default", ann.name, ann.run(add_rule(ann.admin, "default", ann.name, rule)).id))
    ann.tell(rule)
    assert "French" not in ann.talk("Which language should I get answers in?")
    assert ann.hidden()[rule] == "rule"
    ann.run(add_rule(ann.admin, "default", ann.name, rule))
    assert rule in ann.said()
