"""On two replicas whose store fails, no answered turn is lost and no removed text returns."""

import asyncio
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import openai
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.support.app import App
from tests.support.cluster import KEYS
from tests.support.conversations import user
from tests.support.loopback import Reset, eventually
from tests.support.remembering import memories_in
from tests.support.strategies import seeded

CODE = re.compile(r"\bZQ\d+X\b")
SESSIONS, REPLICAS = st.sampled_from(["one", "two"]), st.integers(0, 1)
FAULTS = ["pause", "restart", "full", "down", "broken stream"]


def machine_for(servers, seen):
    codes, redis = (f"ZQ{number}X" for number in count(1000)), servers.redis

    class Use(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.app = App(servers.replicas[0], servers.model)
            self.answered = {"one": [], "two": []}
            """By session, the codes of each answered turn's question and reply."""
            self.said = {"one": set(), "two": set()}
            """By session, every code that was sent and has not been replaced or deleted since."""
            self.deleted, self.forgotten = set(), set()
            self.ids, self.replies = {}, {}
            self.before_answer = lambda: None
            self.app.answer = self.answer

        async def answer(self, call):
            if isinstance(fault := await asyncio.to_thread(self.before_answer), Reset):
                return fault
            asked = CODE.findall(call.messages[-1]["content"])[-1:]
            return f"The next locker code is {self.replies.get(''.join(asked), 'unknown')}."

        def send(self, text, replica, **options):
            sent = self.app.send(
                [user(text)], through=servers.replicas[replica], key=KEYS["red"], policy="memory", **options
            )
            assert not self.deleted & set(CODE.findall(sent.prompt))
            assert not self.forgotten & set(CODE.findall(memories_in(sent.prompt)))
            seen["recalled"] += bool(memories_in(sent.prompt))
            return sent

        def turn(self, session, replica, history="stored", stream=False):
            """Says something new, and checks the history that the model got. Returns the codes of the turn."""
            known, question = list(self.answered[session]), next(codes)
            self.replies[question] = next(codes)
            self.said[session] |= {question, self.replies[question]}
            text = f"My locker code is {question}."
            sent = self.send(text, replica, session=session, history=history, stream=stream)
            self.ids[session] = sent.header("session")
            said = CODE.findall(sent.prompt.replace(memories_in(sent.prompt), ""))
            assert len(said) == len(set(said))
            pairs = set(zip(said[:-1:2], said[1::2], strict=True))
            assert pairs >= set(known[:-1] if history == "regenerate" else known)
            # A turn whose client was told of a failure may have been stored all the same.
            assert set(said) <= self.said[session]
            seen["histories"] += bool(known)
            return question, self.replies[question]

        def settle(self):
            """An operator's request waits for its replica's recordings."""
            for replica in servers.replicas:
                eventually(lambda replica=replica: replica.admin.get("/sessions?limit=1").is_success, 60)

        @rule(session=SESSIONS, replica=REPLICAS, stream=st.booleans())
        def say(self, session, replica, stream):
            self.answered[session].append(self.turn(session, replica, stream=stream))

        @rule(session=SESSIONS)
        def say_on_both_at_once(self, session):
            both_asked = threading.Barrier(2)
            self.before_answer = lambda: both_asked.wait(30)
            with ThreadPoolExecutor() as pool:
                self.answered[session] += pool.map(self.turn, [session] * 2, range(2))
            self.before_answer = lambda: None

        @rule(session=SESSIONS, replica=REPLICAS)
        def regenerate(self, session, replica):
            self.say(session, replica, False)
            again = self.turn(session, 1 - replica, "regenerate")
            self.said[session] -= set(self.answered[session].pop())
            self.answered[session].append(again)

        @rule(session=SESSIONS, replica=REPLICAS, fault=st.sampled_from(FAULTS), stream=st.booleans())
        def say_during_a_fault(self, session, replica, fault, stream):
            if seen[fault] >= 2:
                return
            seen[fault] += 1
            harm, heal = {
                "pause": (redis.hang, redis.resume),
                "full": (
                    lambda: redis.send("CONFIG", "SET", "maxmemory", 1),
                    lambda: redis.send("CONFIG", "SET", "maxmemory", 0),
                ),
                "broken stream": (lambda: Reset(after=3), lambda: None),
            }.get(fault, (redis.kill, redis.start))
            healing = threading.Timer(60 if fault == "down" else 0.8, heal)

            def fail():
                healing.start()
                return harm()

            self.before_answer = fail
            with suppress(openai.APIError):
                self.say(session, replica, stream or fault == "broken stream")
                seen["answered despite a fault"] += 1
            self.before_answer = lambda: None
            if fault == "down":
                healing.cancel()
                heal()
            healing.join()
            eventually(servers.is_healthy, 60)

        @rule(replica=REPLICAS)
        def ask_in_a_new_conversation(self, replica):
            self.settle()
            self.send("Which locker codes did I give you?", replica)

        @rule(replica=REPLICAS, place=st.integers(0, 9))
        def remove_a_memory(self, replica, place):
            self.settle()
            admin, path = servers.replicas[replica].admin, f"/users/{self.app.person}/memories"
            rows = admin.get(path, params={"tenant": "red", "limit": 100}).json().get("memories", [])
            if rows := [row for row in rows if CODE.search(row["text"])]:
                row = rows[place % len(rows)]
                admin.delete(f"{path}/{row['id']}", params={"tenant": "red"}).raise_for_status()
                self.forgotten |= set(CODE.findall(row["text"]))
                seen["removed"] += 1

        @rule(session=SESSIONS, replica=REPLICAS, whole_person=st.booleans())
        def delete_during_a_turn(self, session, replica, whole_person):
            self.say(session, replica, False)
            path = f"/users/{self.app.person}?tenant=red" if whole_person else f"/sessions/{self.ids[session]}"
            self.before_answer = lambda: servers.replicas[1 - replica].admin.delete(path).raise_for_status()
            self.turn(session, replica)
            self.before_answer = lambda: None
            for each in self.answered if whole_person else [session]:
                self.deleted |= self.said[each]
                self.answered[each], self.said[each] = [], set()
            seen["deleted"] += 1

        def teardown(self):
            for replica in range(2):
                self.ask_in_a_new_conversation(replica)
                for session in self.answered:
                    self.say(session, replica, False)

    return Use


def test_no_answered_turn_is_lost_and_no_removed_text_returns(servers):
    seen = Counter()
    use = machine_for(servers, seen)
    # Hypothesis leaves whole rules out of a run, so one run takes every kind of step.
    tour = use()
    for number, fault in enumerate(FAULTS):
        tour.say_during_a_fault("one", number % 2, fault, stream=number > 1)
        tour.say("two", number % 2, False)
    tour.say_on_both_at_once("one")
    tour.regenerate("one", 0)
    tour.remove_a_memory(0, 0)
    tour.ask_in_a_new_conversation(1)
    tour.delete_during_a_turn("two", 0, whole_person=False)
    tour.teardown()
    run_state_machine_as_test(
        use, settings=settings(seeded, max_examples=4, stateful_step_count=15, phases=[Phase.generate])
    )
    assert all(seen[name] for name in ("histories", "recalled", "removed", "deleted", "answered despite a fault"))
