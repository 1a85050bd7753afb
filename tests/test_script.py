import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech.text.script import Role, with_sentences, written_words


@given(st.text(' \n\t-[]():.,?"«$1aB会。กเ\u00a0') | st.text())
def test_the_words_are_the_whole_text(text):
    joined = "".join(word.text for word in with_sentences(written_words(text), "en"))
    assert joined.split() == text.replace("\ufeff", "").split()


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("Ann Lee (00:00:04): Come in. [The door opens]", "Come in."),
        ("[00:04] SPEAKER 2: Yes (laughs) indeed.", "Yes indeed."),
        ("Ann Lee  0:04\nCome in.\n0:09\nSit.", "Come in. Sit."),
        ("He said: come at 7:30.", "He said: come at 7:30."),
        ("小明：你好。【音乐】", "你好。"),  # noqa: RUF001
        ("An [open bracket stays", "An [open bracket stays"),
    ],
)
def test_labels_and_notes_are_not_speech(text, spoken):
    assert "".join(w.text for w in written_words(text) if w.role is Role.SPEECH).strip() == spoken


@pytest.mark.parametrize(
    "marked",
    [
        "- Come in.|\n- Thank you.| - Sit.",
        "Come in.| [The door opens]|\nAnn: Is Gen. Hart\nhere?|\n\nNo",
        "« Quoi ? »| Rien.",
    ],
)
def test_where_sentences_start(marked):
    words = with_sentences(written_words(marked.replace("|", "")), "en")
    found = "".join("|" * word.starts_sentence + word.text for word in words)
    assert found[1:].split() == marked.split()
