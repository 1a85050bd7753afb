import io
import itertools
from pathlib import Path

import docx
import pytest
from docx.oxml.parser import OxmlElement
from hypothesis import given
from hypothesis import strategies as st

from speech import SpeechError, Transcript
from speech.formats.labelled import passages, read_script
from tests.test_convert import said


def turns(text):
    speaker, found = None, []
    for line in passages(text):
        speaker = line.speaker or speaker
        found += [(speaker, word) for word in line.text.split()]
    runs = itertools.groupby(found, lambda pair: pair[0])
    return [(name, " ".join(word for _, word in run)) for name, run in runs]


@pytest.mark.parametrize("kind", ["txt", "md", "docx"])
@pytest.mark.parametrize(
    "names",
    [
        ("Speaker 1", "Speaker 2"),
        ("Dr. Ann de la Cruz", "bo_2"),
        ("王伟", "O'Neil, Jo"),
        (None,) * 2,
    ],
)
def test_our_own_texts_read_back(tmp_path, kind, names):
    texts = "Is 2 * 3 <b> [sic] a\\_b?", "It is: six."
    talk = Transcript(tuple(map(said, texts, (0, 3700), names)), "en", 9)
    content, path = talk.render(kind), tmp_path / f"a.{kind}"
    path.write_bytes(content if kind == "docx" else content.encode())
    expected = list(zip(names, texts, strict=True)) if names[0] else [(None, " ".join(texts))]
    assert turns(read_script(path)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Ann: One, two.\r\nThree.\r\nBo: Four.\r\nAnn: Five.",
        "\ufeffAnn: One,\ntwo.\nThree.\n\nBo:\nFour.\n\nAnn : Five.\n",
        "Ann: One, two. Three.\nBo: Four. Ann: Five.",
        "Ann: One, two. Three.\nBo: Four.\nAnn; Five.",
        "**Ann** [00:00:01] One,\ntwo.\nThree.\n\n**Bo:** Four.\n\n__Ann__ \\[00:00:09\\] Five.",
        "**Ann** [00:00:01] One, two. Three.\n\n**Bo** [00:00:05] Four. **Ann** [00:00:09] Five.",
        "Ann [00:00:01] One, two.\n\nThree.\n\nBo: Four.\n\nAnn [00:00:09] Five.",
        "[00:00:01] Ann: One, two. Three.\n\n[00:00:05] Bo: Four.\n\n[00:00:09] Ann: Five.",
    ],
)
def test_labels_are_found_as_people_edit_them(text):
    assert turns(text) == [("Ann", "One, two. Three."), ("Bo", "Four."), ("Ann", "Five.")]


def test_a_colon_in_a_sentence_makes_no_speaker():
    assert turns("Ann: One.\nThe thing is: two.\nAnn: Three.") == [
        ("Ann", "One. The thing is: two. Three.")
    ]
    assert turns("One.\nNote: two.\nThree.") == [(None, "One. Note: two. Three.")]


@given(st.lists(st.sampled_from(["word", " ", "\n", ":", "**", "Ann", "[00:00:01]", ". ", "\\"])))
def test_no_word_is_lost(parts):
    text = "".join(parts)
    kept = "".join(f"{line.speaker} {line.text} " for line in passages(text))
    assert kept.count("word") == text.count("word")


def test_tracked_changes_are_read_as_accepted(tmp_path):
    talk = Transcript((said("We sold", 0, "Ann"),), "en", 9)
    document = docx.Document(io.BytesIO(talk.render("docx")))
    paragraph = document.paragraphs[0]
    for tag, text in (("w:del", " ten"), ("w:ins", " two"), ("w:moveFrom", " gone")):
        change = OxmlElement(tag)
        change.append(paragraph.add_run(text)._r)
        paragraph._p.append(change)
    paragraph.add_run(" boats.")
    document.save(tmp_path / "a.docx")
    assert turns(read_script(tmp_path / "a.docx")) == [("Ann", "We sold two boats.")]


@pytest.mark.parametrize(
    "damage", [lambda it: it[:900], lambda it: b"", lambda it: it[:2000] + b"x" * 999 + it[2999:]]
)
def test_a_damaged_document_is_named(cli, damage):
    Path("a.docx").write_bytes(damage(Transcript((), None, 0).render("docx")))
    with pytest.raises(SpeechError, match=r"a\.docx is not a Word document"):
        read_script(Path("a.docx"))
