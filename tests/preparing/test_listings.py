"""Other toolkits' listings, channels, cut-off audio, and parsers under random input."""

import gzip
import io
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from data_tools import folder
from data_tools.corpus import Request
from data_tools.manifests import write_speech
from speech.data.manifest import Utterance, read_manifest, write_manifest
from speech.data.screening import Rejects, screen
from speech.errors import AudioError, SpeechError
from tests import toys
from tests.preparing.sources import every, write
from tests.sounds import RATE, cut, noise, silence, tone


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def texts(corpus):
    return {split: [u.text for u in part] for split, part in corpus.items() if part}


@pytest.fixture
def call(tmp_path):
    """Only the right side has any sound."""
    (tmp_path / "source").mkdir()
    soundfile.write(tmp_path / "source/call.wav", np.stack([silence(4), tone(4)], 1), RATE)


def is_heard(utterance):
    return bool(np.abs(utterance.samples(RATE)).max() > 0.01)


@pytest.mark.parametrize("names", ["0 1", "1 2", "1.0 2.0", "L R", "left Right", "A B"])
def test_each_row_has_its_own_channel(prepare, call, names):
    table = "file,text,Channel\ncall.wav,quiet,{}\ncall.wav,loud,{}\n".format(*names.split())
    found = every(prepare("folder", {"list.csv": table}))
    assert [(u.text, is_heard(u)) for u in found] == [("quiet", False), ("loud", True)]
    assert not prepare.err


@pytest.mark.parametrize("name", ["1", "agent"])
def test_an_unclear_channel_is_refused_unless_the_audio_has_only_one(prepare, call, name):
    table = f"file,text,channel\na.wav,one,{name}\nb.wav,two,{name}\n"
    assert len(every(prepare("folder", {"list.csv": table, "a.wav": 1, "b.wav": 1}))) == 2
    assert prepare("folder", {"list.csv": f"{table}call.wav,three,{name}\n"}) is None
    assert f"line 4: it is not clear which channel '{name}' is" in prepare.err


def test_training_and_evaluation_hear_one_side_of_a_call(cli, toy, toy_model, tmp_path):
    sides = np.stack([toys.beeps("abc"), toys.beeps("cab")], 1)
    soundfile.write(tmp_path / "call.wav", sides, RATE)
    row = {"audio_filepath": "call.wav", "duration": len(sides) / RATE}
    rows = [row | {"text": text, "channel": n} for n, text in enumerate(["abc", "cab"], 1)]
    for split in ("train", "dev"):
        toys.write_rows(tmp_path / f"{split}.jsonl", rows)
    assert json.loads(cli("evaluate", toy_model, "dev.jsonl", "--json")[1])["cer"] == 0
    still = [f"init={toy_model}", "training.epochs=1", "training.learning_rate=1e-12"]
    assert cli(*toy.train, "--data", ".", "-o", "run", *still)[0] == 0
    assert toys.rows(tmp_path / "run/history.jsonl")[0]["dev/CER"] == 0


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg", "mp3"])
def test_a_cut_off_recording_is_left_out_but_for_its_whole_spans(prepare, tmp_path, kind):
    (tmp_path / "source").mkdir()
    for name in ("whole", "cut"):
        soundfile.write(f"source/{name}.{kind}", noise(10), RATE)
    cut(tmp_path / f"source/cut.{kind}", 0.6)
    rows = ["whole.{},all,,", "cut.{},all,,", "cut.{},early,0,2", "cut.{},late,4,8", "cut.{},on,3,"]
    table = "file,text,start,end\n" + "\n".join(row.format(kind) for row in rows)
    assert [u.text for u in every(prepare("folder", {"list.csv": table}))] == ["early", "all"]
    assert f"left out 3 whose audio is cut off: cut.{kind} (it ends at " in prepare.err


def test_a_manifest_that_has_the_cut_off_length_is_not_believed(tmp_path):
    soundfile.write(tmp_path / "a.wav", noise(4), RATE)
    cut(tmp_path / "a.wav", 0.5)
    with pytest.raises(AudioError, match="cut off after 2"):
        Utterance("a", tmp_path / "a.wav", 2, "all of it").samples(RATE)


def test_hugging_faces_metadata(prepare):
    files = {}
    for split, text in (("train", "one"), ("validation", "two")):
        row = {"file_name": "a.wav", "transcription": text, "speaker_id": len(split), "tags": []}
        files |= {f"data/{split}/metadata.jsonl": lines(row), f"data/{split}/a.wav": 1}
    corpus = prepare("folder", files | {"README.md": "A data set."})
    assert texts(corpus) == {"train": ["one"], "dev": ["two"]}
    assert corpus["train"][0].speaker == "5"
    assert not prepare.err


def test_a_listing_is_never_replaced_by_its_own_manifests(cli, tmp_path):
    listing = lines(*({"audio": f"{name}.wav", "text": name} for name in "ab"))
    write(tmp_path, {"train.jsonl": listing, "a.wav": 1, "b.wav": 1})
    _, _, err = cli("prepare", "folder", "--source", ".", "-o", ".", "--overwrite")
    assert "a manifest would replace train.jsonl" in err
    assert Path("train.jsonl").read_text() == listing


def test_a_json_array_is_a_listing_too(prepare):
    rows = [{"audio": f"{name}.wav", "text": name} for name in "ab"]
    files = {"all.json": json.dumps(rows, indent=1), "a.wav": 1, "b.wav": 1}
    assert [u.text for u in every(prepare("folder", files))] == ["a", "b"]
    assert prepare("folder", {"all.json": json.dumps([*rows, 3])}) is None
    assert "all.json, item 3: expected an object" in prepare.err


def test_parquet_with_audio_inside(prepare, tmp_path):
    (tmp_path / "source/data").mkdir(parents=True)
    for seconds, split in enumerate(("train", "validation", "test"), 1):
        soundfile.write(content := io.BytesIO(), tone(seconds), RATE, format="flac")
        audio = {"bytes": content.getvalue(), "path": "../../a.flac"}
        row = {"id": 7, "path": "/gone/a.flac", "audio": audio, "text": split, "begin_time": 60.5}
        table = pyarrow.Table.from_pylist([row])
        pyarrow.parquet.write_table(table, f"source/data/{split}-00000-of-00001.parquet")
    corpus = prepare("folder", {})
    assert texts(corpus) == {"train": ["train"], "dev": ["validation"], "test": ["test"]}
    assert [len(u.samples(RATE)) / RATE for (u,) in corpus.values()] == [1, 2, 3]
    assert {u.path.parent for u in every(corpus)} == {tmp_path / "data/audio"}
    cut(tmp_path / "source/data/test-00000-of-00001.parquet", 0.5)
    assert prepare("folder", {}) is None
    assert "cannot be read as Parquet" in prepare.err


def test_nemos_manifests(prepare):
    train = lines(
        {"audio_filepath": "/old/wav/a.wav", "duration": 1.5, "offset": 2, "text": "one"},
        {"audio_filepath": "wav/b.wav", "duration": 9, "text": "more than there is"},
    )
    dev = lines({"audio_filepath": "wav/b.wav", "duration": 1, "text_filepath": "b", "score": 3})
    files = {"train_manifest.json": train, "dev_manifest.json": dev, "wav/a.wav": 4, "wav/b.wav": 1}
    corpus = prepare("folder", files | {"b": "two\n"})
    assert texts(corpus) == {"train": ["one"], "dev": ["two"]}
    assert (corpus["train"][0].offset_s, corpus["train"][0].duration_s) == (2, 1.5)
    assert "1 past the end of the audio: wav/b.wav" in prepare.err


SOURCE = {"type": "file", "channels": [0, 1], "source": "call.wav"}
RECORDING = {"id": "r", "sources": [SOURCE], "sampling_rate": RATE, "duration": 4}
SAID = [
    {"id": t, "recording_id": "r", "start": 1, "duration": 2, "channel": n, "text": t, "speaker": t}
    for n, t in enumerate(("left", "right"))
]
CUT = {"id": "c", "start": 0.75, "recording": RECORDING, "type": "MultiCut"}
CUT["supervisions"] = [each | {"start": 0.25} for each in SAID]
LHOTSE = {"x_recordings.jsonl.gz": [RECORDING], "x_supervisions.jsonl.gz": SAID}


@pytest.mark.parametrize("files", [LHOTSE, {"c.jsonl.gz": [CUT]}, LHOTSE | {"c.jsonl.gz": [CUT]}])
def test_lhotses_manifests(prepare, call, files):
    zipped = {n: gzip.compress(lines(*rows).encode()) for n, rows in files.items()}
    found = every(prepare("folder", zipped))
    assert [(u.text, u.speaker, u.offset_s, u.duration_s, is_heard(u)) for u in found] == [
        ("left", "left", 1, 2, False),
        ("right", "right", 1, 2, True),
    ]
    assert not prepare.err


def test_lhotses_commands_and_augmented_copies_are_named(prepare, call):
    command = RECORDING | {"sources": [SOURCE | {"type": "command", "source": "touch ran"}]}
    faster = RECORDING | {"transforms": [{"name": "Speed", "kwargs": {"factor": 1.1}}]}
    cuts = [CUT | {"recording": r, "start": n} for n, r in enumerate((command, faster))]
    assert prepare("folder", {"cuts.jsonl": lines(*cuts, {"id": "m", "type": "MixedCut"})}) is None
    for cause in ("2 whose audio is not a file", "2 that are augmented", "1 cuts that are mixed"):
        assert cause in prepare.err
    assert not Path("ran").exists()


def test_common_voices_spontaneous_speech(prepare):
    said = {"train": "[noise] Well, yes.", "dev": '"No [disfluency] way', "unassigned": "x", "": ""}
    table = "client_id\taudio_file\tduration_ms\tprompt\ttranscription\tsplit\tquality_tags\n"
    table += "".join(f"{s}\t{s}a.mp3\t1000\tWhy?\t{text}\t{s}\ta|b\n" for s, text in said.items())
    files = {f"sps/audios/{split}a.mp3": 1 for split in said} | {"sps/ss-corpus-en.tsv": table}
    assert texts(prepare("common-voice", files)) == {"train": ["Well, yes."], "dev": ['"No way']}
    assert "not assigned to a split: unassigneda.mp3" in prepare.err


def test_text_is_composed_and_has_no_control_characters(prepare):
    table = "file,text\na.wav,Zoe\u0308 said\u00a0so.\0\nb.wav,There is no more to be said of it.\n"
    assert (
        every(prepare("folder", {"a.csv": table, "a.wav": 1, "b.wav": 1}))[0].text
        == "Zo\u00eb said so."
    )


def test_a_nul_in_a_file_name_gives_its_line(prepare):
    assert prepare("folder", {"a.csv": "file,text\n" + "a.wav,some words\n" * 9 + "\0b,x"}) is None
    assert "line 11: '\\x00b' has a character that no file name can have" in prepare.err


ODD = ["a.wav", "b.wav", "", ".", "/", "\0", "\ud800", "x" * 300, "-1", "1e99", "9" * 400, "nan"]
ODD += ["0", "1", "0:01", "dev", '"', "\n", "C:\\", "left", "~x", "\u0663", "a.wav/x"]
KEYS = ["start", "end", "duration", "offset", "end_ms", "channel", "split", "id", "speaker"]
KEYS += ["text_filepath"]
cells = st.sampled_from(ODD) | st.text(max_size=5)
values = st.recursive(
    cells | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("path"), inner),
    max_leaves=3,
)


def changed(row):
    return st.dictionaries(st.sampled_from([*row, *KEYS]), values, max_size=2).map(row.__or__)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz")
    write(path, {"a.wav": 2, "b.wav": 2, "call.wav": 4})
    return path


def prepare_or_refuse(path, content):
    """Whatever is written can be read back, and all of it is usable."""
    path.write_bytes(content.encode(errors="replace"))
    request = Request(path.parent / "out", [path], overwrite=True)
    try:
        write_speech(folder.read(request), request)
    except SpeechError:
        return
    for split in ("train", "dev", "test"):
        written = read_manifest(request.output_dir / f"{split}.jsonl")
        assert len(screen(written, Rejects())) == len(written)


@given(st.sampled_from(",;\t|"), st.lists(st.sampled_from(KEYS), max_size=3), st.data())
def test_any_table_is_read_or_refused(scratch, delimiter, more, data):
    row = st.lists(cells, min_size=2, max_size=2 + len(more))
    rows = [["file", "text", *more], ["a.wav", "one"], ["b.wav", "two"], data.draw(row)]
    rows.append(["call.wav", *data.draw(row)[1:]])
    prepare_or_refuse(scratch / "a.csv", "\n".join(map(delimiter.join, rows)))


@given(changed({"audio_filepath": "call.wav", "duration": 4, "text": "x"}))
def test_any_manifest_is_read_or_refused(scratch, row):
    good = [{"audio_filepath": f"{name}.wav", "duration": 2, "text": name} for name in "ab"]
    prepare_or_refuse(scratch / "a.jsonl", lines(*good, row))
    with suppress(SpeechError):
        screen(read_manifest(scratch / "a.jsonl"), Rejects())


@given(changed(RECORDING), changed(SAID[0]), changed(CUT))
def test_any_of_lhotses_is_read_or_refused(scratch, recording, said, one_cut):
    prepare_or_refuse(scratch / "a.jsonl", lines(recording, said, SAID[1], one_cut))


@given(st.text(), st.none() | st.text(), st.none() | st.integers(1, 32), st.integers(0, 10**6))
def test_a_manifest_gives_back_what_was_written(scratch, text, speaker, channel, offset_ms):
    utterance = Utterance(
        "a", scratch / "a.wav", 1.5, text, offset_ms / 1000, speaker, None, channel
    )
    write_manifest(scratch / "b.jsonl", [utterance])
    assert read_manifest(scratch / "b.jsonl") == [utterance]
