import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speech import Final, Transcript, Word
from speech.cli.captions import captions
from speech.text.words import ends_sentence
from speech.transcribe.spoken_punctuation import Retraction, SpokenPunctuation


def dictated(heard, language="en"):
    """The events, if the model's words come one at a time. `|` is a sentence's pause, and a mark
    that stands alone comes late, as after a hesitation.
    """
    spoken, events = SpokenPunctuation(), []
    for at, text in enumerate([*heard.split(), "|"]):
        word = Word(text if text in ".,?" else f" {text}", at, at + 1, 1)
        final = Final(word.word, at, at + 1, (word,), ends_sentence(text))
        events += spoken.events([] if text == "|" else [final], language, paused=text == "|")
    return events, spoken.transcript(Transcript((), language, 0, ()))


def standing(events):
    text = ""
    for event in events:
        if isinstance(event, Retraction):
            assert text.endswith(event.text)
            text = text.removesuffix(event.text)
        elif isinstance(event, Final):
            text += event.text
    return text


@pytest.mark.parametrize(
    ("heard", "written"),
    [
        ("Hello, comma, how are you? Question mark.", "Hello, how are you?"),
        ("Hello comma. How are you full stop so am I", "Hello, how are you. So am I"),
        ("Thanks. Comma. Anna, exclamation point.", "Thanks, Anna!"),
        ("Dear Jo, new paragraph. it rained. Newline, Bye.", "Dear Jo,\n\nIt rained.\nBye."),
        ("He said, open quote, stop, close quote.", 'He said, "stop".'),
        ("It is open bracket so close bracket fine", "It is (so) fine"),
        ("A well hyphen known fact semi-colon I agree", "A well-known fact; I agree"),
        ("Monday. Tuesday. Scratch that. Friday.", "Monday. Friday."),
        ("One. Come on Monday, scratch that, come soon.", "One. Come soon."),
        ("One. | Two. | Three. | Scratch that. | Scratch that.", "One."),
        ("Scratch that. Hello", "Hello"),
        ("Hello . comma . there", "Hello, there"),
        ("Hello. | Comma. | And goodbye.", "Hello, and goodbye."),
        ("The trial literal period ends period.", "The trial period ends."),
        ("Take plan A comma please", "Take plan A, please"),
        ("It is brand new", "It is brand new"),
    ],
)
def test_commands_are_obeyed(heard, written):
    events, transcript = dictated(heard)
    assert standing(events).strip() == written
    assert transcript.text.split() == written.split()


@pytest.mark.parametrize(
    "heard",
    [
        "We need a new line of products.",
        "It was a long period of time.",
        "Put the comma there. The period ends.",
        "Don't scratch that.",
        "Cats scratch that chair.",
        "He had colon cancer.",
        "It is full. Stop the pump.",
        "That is the literal truth, and an open question.",
    ],
)
def test_ordinary_uses_of_those_words_stay(heard):
    assert standing(dictated(heard)[0]).strip() == heard


def test_another_language_is_left_alone():
    assert standing(dictated("Il primo comma dice", "it")[0]) == " Il primo comma dice"


def test_a_mark_in_the_same_breath_takes_nothing_back():
    events, _ = dictated("Hello. Comma. How are you? Question mark.")
    assert not [event for event in events if isinstance(event, Retraction)]


SAID = "one Two. three, . , | comma period. new line paragraph. Scratch that. open close quote"


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*SAID.split(), "literal", "hyphen", "a"]), max_size=12))
def test_the_events_always_add_up_to_the_transcript(words):
    events, transcript = dictated(" ".join(words))
    assert "".join(standing(events).split()) == "".join(transcript.text.split())
    if "Scratch" not in words:
        assert standing(events).lower().count("one") == words.count("one")


def test_a_pipe_never_gets_a_sentence_that_was_scratched(capsys):
    heard = "One. | New paragraph. | Two. | Scratch that. | Three. | Comma, four."
    with captions(False, bool, retractions=True) as shown:
        for event in dictated(heard)[0]:
            shown.add(event)
    assert capsys.readouterr() == ("One.\n\nThree, four.\n", "")
