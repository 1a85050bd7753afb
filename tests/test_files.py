import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech.errors import SpeechError
from speech.files import read_text

RUSSIAN = "Привет, как дела? Это проверка связи.\n"
DEEP = "[" * 200_000 + "]" * 200_000


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "a.txt"

    def save(content):
        path.write_bytes(content)
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", [RUSSIAN, "Nothing but ASCII.\n"])
def test_unicode_with_or_without_a_mark(saved, caplog, text, encoding):
    assert read_text(saved(text.replace("\n", "\r\n").encode(encoding))) == text
    assert not caplog.text


@given(st.text(st.characters(categories=["L", "M", "N", "P", "S", "Zs"])))
def test_utf_8_is_never_taken_for_anything_else(saved, text):
    assert read_text(saved(text.encode())) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("It was a naïve question.\n", "cp1252"),
        ("Größe, \u201cx\u201d \u2013 5 €\n", "cp1252"),
        pytest.param("plain\n" * 50_000 + "café\n", "cp1252", id="late"),
        (RUSSIAN, "cp1251"),
        ("今日は天気がいいですね。\n", "cp932"),
    ],
)
def test_a_code_page_is_read_with_a_warning(saved, caplog, text, encoding):
    assert read_text(saved(text.encode(encoding))) == text
    assert "was read as" in caplog.text


def test_what_is_not_text_is_refused(saved):
    with pytest.raises(SpeechError, match="not text"):
        read_text(saved(bytes(range(256))))


def test_deep_nesting_is_one_line(cli, tmp_path):
    (tmp_path / "deep.jsonl").write_text(DEEP)
    (tmp_path / "arrays.toml").write_text(f"a = {DEEP}")
    (tmp_path / "keys.toml").write_text("a." * 2000 + "a = 1")
    train = ["train", "--data", ".", "-o", "run"]
    for command, cause in [
        (["evaluate", "g2p", "deep.jsonl"], "deep.jsonl, line 1"),
        ([*train, "arrays.toml"], "nested too deeply"),
        ([*train, "keys.toml"], "keys.toml"),
        ([*train, "an4", "training.seed" + ".a" * 5000 + "=1"], "training.seed is"),
    ]:
        status, _, err = cli(*command)
        assert (status, err.count("\n")) == (1, 1)
        assert cause in err
