import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech import Final, Partial, Segment, SpeechError, Transcript
from speech.formats.corrections import Corrections, Corrector
from speech.formats.estimates import spread
from speech.formats.json_reader import parse_transcript
from speech.text.glossary import read_glossary

CLEAN = Corrections(clean=True)
GLOSSARY = """# our terms
Ada Lovelace
cooper netties => Kubernetes
smith => Jo Smith
ok => okay
don => Don
c plus plus -> C++
张三 => 章珊
"""


def transcript(*texts, language="en"):
    segments = (Segment(spread(f" {text}", 9 * n, 9 * n + 6)) for n, text in enumerate(texts))
    return Transcript(tuple(segments), language, 9.0 * len(texts))


def glossary_of(folder, text=GLOSSARY):
    (folder / "terms.txt").write_text(text, "utf-8-sig", newline="\r\n")
    return read_glossary(folder / "terms.txt")


@pytest.mark.parametrize(
    ("language", "said", "written"),
    [
        ("en", "Um, so I went to the, uh, shop.", "So I went to the shop."),
        ("en", "Well, um, I think so, uh.", "Well, I think so."),
        ("en", "I feel, umm, tired. Uh... iPhones help.", "I feel tired. iPhones help."),
        ("en", "Any fever, uh, chills, or sweats, um?", "Any fever, chills, or sweats?"),
        ("en", 'He said, "Um, go."', 'He said, "Go."'),
        ("en", "I, I, um, I think the the th- thing works.", "I think the thing works."),
        ("en", "I, I'll say since it uh. got worse.", "I'll say since it got worse."),
        ("en", "It, it hurts. Do you, do you smoke?", "It hurts. Do you smoke?"),
        (
            "de",
            "Äh, ich ich glaube, ähm, dass er um acht kommt.",
            "Ich glaube, dass er um acht kommt.",
        ),
        ("fr", "Euh, nous nous voyons, euh, demain ?", "Nous nous voyons demain ?"),
        ("es", "¿Eh, vienes?", "¿Vienes?"),
    ],
)
def test_fillers_and_stutters_go_and_the_sentence_is_mended(language, said, written):
    assert CLEAN.text(said, language) == written


@pytest.mark.parametrize(
    ("language", "said"),
    [
        ("en", "Uh-huh, mm-hmm. No, no, it's very, very bad, and I had had 5 mm cut in the ER."),
        ("en", "When I touch it, it hurts. Call five five five. So did I. I know."),
        ("en", "Take vitamin A, a pill of it, pre- and post-op. To err is human."),
        ("de", "Um acht kommt er, um die, die warten, zu holen."),
        ("pt", "Um homem e um cão."),
        (None, "Um homem."),
    ],
)
def test_real_words_stay(language, said):
    assert CLEAN.text(said, language) == said


def test_what_is_left_out_is_only_in_json():
    clean = CLEAN.transcript(transcript("Um,", "so, uh, yes."))
    assert clean.render("txt") == "So, yes.\n"
    assert not any("uh" in clean.render(kind) for kind in ("srt", "vtt", "tsv", "md"))
    words = [word for it in json.loads(clean.render("json"))["segments"] for word in it["words"]]
    assert [word["word"] for word in words if word.get("omitted")] == [" Um,", " uh,"]
    assert CLEAN.transcript(parse_transcript(clean.render("json"))) == clean


@pytest.mark.parametrize(
    ("said", "written"),
    [
        (
            'We run "Cooper Netties", and cooper-netties\'s.',
            'We run "Kubernetes", and Kubernetes\'s.',
        ),
        ("Ask Cooper. Netties knows.", "Ask Cooper. Netties knows."),
        ("Smith, Jo Smith and the smithy", "Jo Smith, Jo Smith and the smithy"),
        ("OK, it's OK, don't ask don.", "Okay, it's okay, don't ask Don."),
        ("C plus plus", "C++"),
        ("我是张三。", "我是章珊。"),
    ],
)
def test_a_rule_replaces_whole_words_within_their_time(tmp_path, said, written):
    corrections = Corrections(glossary=glossary_of(tmp_path))
    (segment,) = (once := corrections.transcript(transcript(said))).segments
    assert (segment.text, segment.start, segment.end) == (written, 0, 6)
    assert corrections.transcript(once) == once


def test_terms_and_written_forms_are_the_hotwords(tmp_path):
    assert glossary_of(tmp_path).terms[:3] == ("Ada Lovelace", "Kubernetes", "Jo Smith")


@pytest.mark.parametrize("line", ["a =>", "=> b", "a => b => c", "OK => fine", "word " * 60])
def test_a_bad_line_of_a_glossary_is_named(tmp_path, line):
    with pytest.raises(SpeechError, match=r"terms\.txt, line 9"):
        glossary_of(tmp_path, GLOSSARY + line)


@given(st.sets(st.integers(1, 7)), st.booleans())
def test_a_live_sentence_is_corrected_however_it_arrives(tmp_path_factory, cuts, has_end):
    corrector = Corrector(Corrections(True, glossary_of(tmp_path_factory.mktemp("live"))))
    words, events = spread(" Um, we, we run, uh, cooper netties here.", 0, 8), []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 8], strict=True):
        final = Final("", start, stop, words[start:stop], has_end and stop == 8)
        events += corrector.events([final], "en", paused=False)
    events += corrector.events([], "en", paused=True)
    assert events.pop().text == " We run Kubernetes here."
    assert all(isinstance(event, Partial) for event in events)


@given(st.lists(st.sampled_from(["Um,", "uh.", "I", "the", "cat", "a-", "...", '"', "Go!", ""])))
def test_cleaning_keeps_every_word_and_its_time(texts):
    before = transcript(" ".join(texts))
    pairs = list(
        zip(before.segments[0].words, CLEAN.transcript(before).segments[0].words, strict=True)
    )
    assert all((old.start, old.end) == (new.start, new.end) for old, new in pairs)
    assert all(old.word == new.word for old, new in pairs if new.omitted)
    assert not any(new.omitted for old, new in pairs if "cat" in old.word or "Go" in old.word)
