import itertools
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech import Segment, Transcript, Word
from speech.formats.cues import Layout, cues
from speech.formats.estimates import spread
from speech.formats.subtitles import read_subtitles
from speech.formats.writers import hasty_cues
from speech.text.words import ends_sentence, unbreakable_parts
from speech.transcribe.assembly import sentences

UNSPACED = [
    "ちょっと|コンピューターを|使って、|駅へ|行きました。|「きっと」|大丈夫です。",
    "我们|明天|一起|学习|历史，|然后|参观|博物馆。",  # noqa: RUF001
    "เด็ก|กำลัง|เล่น|น้ำ|ใกล้|โรงเรียน|และ|สะพาน",
]


def timed(texts, step_s=0.1):
    return [Word(text, i * step_s, i * step_s + 0.1, 1) for i, text in enumerate(texts)]


def lines_of(segments, width=42, count=2):
    return [line for cue in cues(segments, Layout(width, count)) for line in cue.lines]


@pytest.mark.parametrize("marked", UNSPACED)
@given(st.integers(1, 30), st.integers(1, 3), st.sampled_from([0.1, 2]))
def test_text_without_spaces_breaks_only_between_words(marked, width, count, step_s):
    text = marked.replace("|", "")
    lines = lines_of(sentences(timed(text, step_s), None), width, count)
    assert "".join(lines) == text
    allowed = set(itertools.accumulate(map(len, marked.split("|"))))
    assert set(itertools.accumulate(map(len, lines))) <= allowed


@pytest.mark.parametrize("marked", UNSPACED)
def test_a_narrow_line_holds_one_word(marked):
    segment = Segment(tuple(timed(marked.replace("|", ""))))
    assert lines_of([segment], 1) == marked.split("|")


@pytest.mark.parametrize("marked", UNSPACED)
def test_a_long_text_breaks_as_its_sentences_do(marked):
    assert unbreakable_parts(marked.replace("|", "") * 50) == marked.split("|") * 50


def test_a_space_before_a_pause_does_not_start_the_next_cue_early():
    words = Word("เด็ก ", 0, 1, 1), Word("เล่น", 2, 3, 1)
    assert [cue.start for cue in cues([Segment(words)], Layout(4, 1))] == [0, 2]


@given(st.text("กาเน้ำ会议。」「ょっーア𠮷😀a 1.", min_size=1))
def test_breaking_loses_nothing_and_leaves_no_mark_alone(text):
    parts = unbreakable_parts(text)
    assert "".join(parts) == text
    assert not any(unicodedata.combining(part[0]) or part[0] in "。」" for part in parts[1:])


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "Gen. Smith and Martin Luther King Jr. met Acme Inc. staff at No. 10 on Jan. 5."),
        ("en", "He said no.| So did I.| No.| It was me.| Dr. Who knew J. R. Hart, e.g. Tom."),
        ("en", '"Go!" he said.| Why?| It was 1999.| Wait... what?'),
        ("de", "Der 2. Sieger kam z. B. am 3. Oktober bzw. Montag.| Es war 1990.| Gut."),
        ("fr", "M. Dupont et Mme. Durand sont là.| Oui."),
        ("ru", "Это дом, т. е. жильё.| Да."),  # noqa: RUF001
        ("ar", "هل أنت هنا؟| نعم.| شكرا"),
    ],
)
def test_an_abbreviation_ends_no_sentence(language, marked):
    words = marked.replace("|", "").split()
    found = [a + "|" * ends_sentence(a, b, language) for a, b in itertools.pairwise(words)]
    assert found == marked.split()[:-1]


@pytest.mark.parametrize(
    ("text", "leftwards"),
    [("هذا تسجيل قصير.", True), ("iPhone הוא טלפון יקר מאוד.", True), ("Say שלום to him.", False)],
)
def test_each_line_of_a_right_to_left_cue_says_its_direction(text, leftwards):
    lines = lines_of([Segment(tuple(timed(f" {word}" for word in text.split())))], 14)
    assert len(lines) > 1
    assert all((line[0] + line[-1] == "\u202b\u202c") == leftwards for line in lines)
    assert " ".join(line.strip("\u202b\u202c") for line in lines) == text


def sentence(text, start, end, speaker=None):
    return Segment(spread(f" {text}", start, end), speaker=speaker)


def shown(*segments, **layout):
    found = cues(segments, Layout(**layout))
    return [(round(cue.start, 3), round(cue.end, 3), *cue.lines) for cue in found]


def test_a_quick_cue_stays_up_until_it_is_read_or_two_frames_before_the_next():
    quick = sentence("x" * 39 + ".", 0, 1)
    assert shown(quick)[0][:2] == (0, 2)
    assert shown(quick, max_cps=10)[0][:2] == (0, 4)
    assert shown(quick, sentence("No.", 3, 3.2), max_cps=10, line_count=1)[0][:2] == (0, 2.916)


def test_a_brief_answer_shares_a_cue_and_starts_its_own_line():
    turns = sentence("Yes?", 0, 0.3, "Ann"), sentence("It is done.", 0.4, 1.5, "Bo")
    assert shown(*turns) == [(0, 1.5, "Yes?", "It is done.")]


def test_a_limit_that_cannot_be_met_shreds_no_sentence():
    quick = sentence("This is how it always goes.", 0, 1), sentence("And so it is now.", 1, 2)
    assert len(shown(*quick, max_cps=8, line_count=1, line_width=27)) == 2


@given(
    st.lists(
        st.tuples(st.integers(1, 20), st.floats(0.15, 0.6), st.floats(0, 2), st.sampled_from("AB")),
        min_size=1,
    ),
    st.sampled_from(["srt", "vtt", "ass"]),
)
def test_cues_keep_their_gaps_and_every_word_and_the_hasty_are_counted(shapes, kind):
    segments, at_s = [], 0
    words = (f"w{n:03}" for n in itertools.count())  # equal lines would read as rolling captions
    for count, word_s, pause_s, speaker in shapes:
        text = " ".join(itertools.islice(words, count))
        segments.append(sentence(text, at_s, at_s + count * word_s, speaker))
        at_s += count * word_s + pause_s
    written = read_subtitles(Transcript(tuple(segments), "en", at_s).render(kind)).cues
    said = [(it.speaker, word) for cue in written for it in cue.said for word in it.text.split()]
    assert said == [(it.speaker, word.word.strip()) for it in segments for word in it.words]
    texts = {}
    for cue in written:
        texts.setdefault((cue.start, cue.end), []).extend(cue.lines)
    assert all(b[0] - a[1] >= 0.083 for a, b in itertools.pairwise(texts))
    if kind != "srt":
        needs_s = (max(5 / 6, len(" ".join(lines)) / 20) for lines in texts.values())
        hasty = sum(b - a < need - 1e-6 for (a, b), need in zip(texts, needs_s, strict=True))
        assert hasty_cues(segments, [kind], Layout()).partition(" ")[0] == str(hasty or "")
