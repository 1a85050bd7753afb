import shutil
from pathlib import Path

import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from data_tools import kaldi
from data_tools.corpus import Request
from data_tools.splitting import hold_out
from speech.data.manifest import Utterance, read_manifest
from speech.errors import SpeechError
from tests import toys
from tests.preparing.sources import every, write
from tests.sounds import RATE, noise

TABLE = 'file,text,speaker\nclips/a.wav,"Hello, Zo\u00eb",ann\nclips/b.wav,"She said ""no""",bo\n'
EXPECTED = {"a.wav": ("Hello, Zo\u00eb", "ann"), "b.wav": ('She said "no"', "bo")}
TABS = TABLE.replace(',"', '\t"').replace('",', '"\t').replace("file,text,", "file\ttext\t")


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.encode("utf-8-sig"),
        TABLE.encode("cp1252"),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABS.replace("\t", ";"),
        "sep=;\n" + TABS.replace("\t", ";"),
        TABS.encode("utf-16"),
        TABLE.replace("file,text,speaker", " File Name , TEXT ,Speaker-ID"),
        TABLE.replace("\n", "\n\n,,\n"),
        "My recordings, 2026\n\n" + TABLE,
        TABLE.replace("/", "\\"),
        TABLE.replace("clips/", "C:\\Users\\me\\clips\\"),
        TABLE.replace("\n", ",,\n"),
        TABLE.replace("Hello, ", "Hello,\n"),
        TABLE + "file,text,speaker\n",
    ],
)
def test_tables_as_people_save_them(prepare, table):
    corpus = prepare("folder", {"list.csv": table, "clips/a.wav": 1, "clips/b.wav": 2})
    assert {u.path.name: (u.text, u.speaker) for u in every(corpus)} == EXPECTED
    assert [u.duration_s for u in every(corpus)] == [1, 2]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,text,start_sample\nclips/a.wav,hi,8000\n", "start_sample is not understood"),
        ("file,text,Start TC\nclips/a.wav,hi,00:00:01:05\n", "start_tc is not understood"),
        ("file;text;start_ms\nclips/a.wav;hi;1,500\n", "line 2: '1,500' is not a plain number"),
        ("file,text,start,seg_end\nclips/a.wav,hi,0,1\n", "seg_end is not understood"),
        (TABLE.replace('"Hello, Zo\u00eb"', "Hello, Zo\u00eb"), "line 2: there are more cells"),
        (TABLE.replace('Zo\u00eb"', "Zo\u00eb"), "line 2: a quote"),
        (TABLE.replace("text", "words"), "must include"),
        (TABLE.replace("speaker", "text"), "two columns named text"),
        (TABLE + "clips/a.wav\n", "line 4: the row ends before its text"),
        ("file,text,start\nclips/a.wav,hi,soon\n", "line 2: 'soon' is not a time"),
        ("file,text,start,end\nclips/a.wav,hi,2,1\n", "line 2: the end is not after"),
    ],
)
def test_a_table_that_cannot_be_read_gives_line_and_cause(prepare, tmp_path, table, cause):
    assert prepare("folder", {"list.csv": table, "clips/a.wav": 1, "clips/b.wav": 1}) is None
    assert cause in prepare.err
    assert not (tmp_path / "data/train.jsonl").exists()


def test_spans_and_what_is_left_out(prepare):
    table = "file;text;start;end\na.wav;one;0E+00;1,5\na.wav;two;00:00:02;0:03.25\na.wav;two;2;3\n"
    table += "gone.wav;three;;\na.wav;;4;5\na.wav;late;9;12\nlist.csv;table;;\n"
    found = every(prepare("folder", {"list.csv": table, "a.wav": 5}))
    assert [(u.text, u.offset_s, u.duration_s) for u in found] == [
        ("one", 0, 1.5),
        ("two", 2, 1.25),
    ]
    assert len(found[1].recording().read(RATE)) == 1.25 * RATE
    for cause in (
        "with a duplicate id",
        "with missing audio",
        "with no text",
        "past the end",
        "with unreadable",
    ):
        assert f"left out 1 {cause}" in prepare.err


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("Start Time (s),End Time (s)", "0.5,1.5"),
        ("start,stop", "0.5,1.5"),
        ("begin,end", "0.5,1.5"),
        ("startTime,endTime", "0.5,1.5"),
        ("Start (ms),End (ms)", "500,1500"),
        ("onset,duration_ms", "0.5,1000"),
        ("start,end,start_sample,age", "0.5,1.5,8000,30"),
    ],
)
def test_time_columns_under_other_names(prepare, names, cells):
    table = f"file,text,{names}\na.wav,one,{cells}\nb.wav,two,{cells}\n"
    found = every(prepare("folder", {"list.csv": table, "a.wav": 2, "b.wav": 3}))
    assert [(u.offset_s, u.duration_s) for u in found] == [(0.5, 1)] * 2
    assert not prepare.err


def test_unread_columns_of_numbers_are_named(prepare):
    table = "file,text,von,bis,start_date\na.wav,one,0,1,2026-01-02\nb.wav,two,0,1,\n"
    assert prepare("folder", {"list.csv": table, "a.wav": 2, "b.wav": 3})
    assert "not reading the numbers under von, bis;" in prepare.err


@pytest.mark.parametrize(
    "row",
    [
        '{}|"No. 1, he said|"Number one, he said',
        '{}|"Number one, he said (laughing)|"Number one, he said\n||',
        '{}|"Number one, he said',
        '{}|ann|"Number one, he said',
        'wavs/{}.wav|"Number one, he said|7',
    ],
)
def test_lj_speech_and_its_imitators(prepare, row):
    table = "".join(f"{row.format(name)}\n" for name in ("gone", "LJ-1", "LJ-2"))
    found = every(
        prepare("folder", {"metadata.csv": table, "wavs/LJ-1.wav": 1, "wavs/LJ-2.wav": 2})
    )
    assert [(u.text, u.duration_s) for u in found] == [('"Number one, he said', s) for s in (1, 2)]
    assert "1 with missing audio" in prepare.err


def test_an_unrelated_table_is_named_and_passed_over(prepare):
    files = {"a.wav": 1, "a.txt": "one", "b.wav": 1, "b.txt": "two", "ages.csv": "who,age\nann,9\n"}
    assert [u.text for u in every(prepare("folder", files))] == ["one", "two"]
    assert "ages.csv" in prepare.err
    assert prepare("folder", {"dev.csv": "file,words\na.wav,one\n"}) is None


@pytest.mark.parametrize(
    ("name", "split"),
    [
        *[(name, "train") for name in ("train_device1", "testimony", "valid_train", "train_nodev")],
        *[(name, "dev") for name in ("dev93", "devel", "train_dev", "Validation", "devset")],
        *[(name, "test") for name in ("eval2000", "test_clean", "valid_test")],
    ],
)
def test_a_kaldi_folders_name_gives_its_split(tmp_path, name, split):
    write(tmp_path / name, {"wav.scp": "a a.wav", "text": "a one"})
    assert list(kaldi.read(Request(tmp_path, [tmp_path / name]))) == [split]


def test_manifests_move_with_their_audio(prepare, tmp_path):
    prepare(
        "folder",
        {
            "ann/a.wav": 1,
            "ann/a.txt": "one\r\ntwo".encode("utf-16"),
            "bo/a.wav": 2,
            "bo/a.txt": "three",
        },
    )
    for name in ("source", "data"):
        shutil.move(tmp_path / name, tmp_path / "moved" / name)
    (held,) = read_manifest(tmp_path / "moved/data/dev.jsonl")
    assert (held.text, held.speaker, held.path.is_file()) == ("one two", "ann", True)


@given(st.lists(st.tuples(st.integers(0, 12), st.floats(0.1, 99)), min_size=2, max_size=80))
def test_splits_lose_nothing_and_keep_speakers_apart(rows):
    given_ = [
        Utterance(f"{i:02}", Path("a.wav"), size, "a", speaker=f"s{s}")
        for i, (s, size) in enumerate(rows)
    ]
    corpus = hold_out({"train": given_}, ["dev", "test"])
    assert every(corpus) == given_
    assert corpus["train"]
    assert corpus["dev"]
    speakers = [{u.speaker for u in part} for part in corpus.values()]
    assert len(set.union(*speakers)) in (1, sum(map(len, speakers)))


def test_an4(prepare):
    files = {
        "an4/etc/an4_train.fileids": "tr/fa/a1\ntr/mb/b1\n",
        "an4/etc/an4_train.transcription": "<s> YES </s> (a1)\n<s> A B </s> (b1)\n",
        "an4/etc/an4_test.fileids": "te/mc/c1\n",
        "an4/etc/an4_test.transcription": "GO (c1)\n",
    }
    corpus = prepare(
        "an4",
        files | {"an4/wav/tr/fa/a1.wav": 1, "an4/wav/tr/mb/b1.wav": 2, "an4/wav/te/mc/c1.wav": 1},
    )
    found = {split: [(u.text, u.speaker) for u in part] for split, part in corpus.items()}
    assert found == {"train": [("a b", "mb")], "dev": [("yes", "fa")], "test": [("go", "mc")]}


def test_librispeech_parts(prepare):
    files = {}
    for speaker, part in enumerate(["train-clean-5", "train-clean-100", "dev-other", "test-clean"]):
        stem = f"LibriSpeech/{part}/{speaker}/7/{speaker}-7"
        files |= {f"{stem}.trans.txt": f"{speaker}-7-0 IT'S {part}\n", f"{stem}-0.flac": 1}

    def texts(*arguments):
        return [u.text[5:] for part in prepare(*arguments).values() for u in part]

    assert texts("librispeech", files) == ["train-clean-100", "dev-other", "test-clean"]
    assert "not reading train-clean-5;" in prepare.err
    assert texts("mini-librispeech", files)[0] == "train-clean-5"
    assert texts("librispeech", files, "--parts", "dev-other") == ["dev-other"]
    assert prepare("librispeech", files, "--parts", "dev-clean") is None
    assert "no dev-clean" in prepare.err

    stem = "LibriSpeech/more/8/7/8-7"
    files |= {f"{stem}.trans.txt": "8-7-0 IT'S RENAMED\n", f"{stem}-0.flac": 1}
    assert set(texts("librispeech", files)[:2]) == {"train-clean-100", "renamed"}


def test_common_voice_quotes_are_text(prepare):
    head = "client_id\tpath\tsentence\tup_votes\n"
    files = {
        "cv/de/train.tsv": f'{head}x\ta.mp3\t"Halt, sagte er\t2\nx\tb.mp3\tSo ist es."\t2\n',
        "cv/de/dev.tsv": f'{head}y\tc.mp3\t"Ja", sagte sie.\t2\ny\td.mp3\t\t2\n',
        "cv/de/test.tsv": head,
    }
    corpus = prepare("common-voice", files | {f"cv/de/clips/{n}.mp3": 1 for n in "abc"})
    assert [u.text for u in every(corpus)] == ['"Halt, sagte er', 'So ist es."', '"Ja", sagte sie.']
    assert [u.speaker for u in corpus["dev"]] == ["y"]
    assert "1 with no text: d.mp3" in prepare.err


def test_old_common_voice_is_split_by_sentence(prepare):
    rows = "".join(f"cv-valid-dev/{n}.mp3,text {n % 5},1,\n" for n in range(15))
    files = {f"cv-valid-dev/{n}.mp3": 1 for n in range(15)}
    corpus = prepare(
        "common-voice", files | {"cv-valid-dev.csv": f"filename,text,up_votes,duration\n{rows}"}
    )
    assert [len({u.text for u in part}) for part in corpus.values()] == [3, 1, 1]


def test_speech_commands(prepare):
    clips = [
        "yes/a_nohash_0.wav",
        "no/b_nohash_0.wav",
        "up/c_nohash_1.wav",
        "_unknown_/d_nohash_0.wav",
    ]
    lists = {"validation_list.txt": clips[1], "testing_list.txt": clips[2]}
    corpus = prepare(
        "speech-commands", dict.fromkeys([*clips, "_background_noise_/hum.wav"], 1) | lists
    )
    assert [(u.text, u.speaker) for part in corpus.values() for u in part] == [
        ("yes", "a"),
        ("no", "b"),
        ("up", "c"),
    ]


def test_kaldi_never_runs_a_command(prepare, tmp_path):
    files = {
        "data/train/wav.scp": f"r1 wav/my talk.wav\nr2 touch {tmp_path}/ran |\n",
        "data/train/segments": "u1 r1 0.5 1.5\nu2 r1 2 -1\nu3 r2 0 1\n",
        "data/train/text": "u1 one\nu2\ttwo  words\nu3 three\n",
        "data/train/utt2spk": "u1 ann\nu2 ann\nu3 bo\n",
        "data/train_dev/wav.scp": "u4 wav/b.wav\n",
        "data/train_dev/text": "u4 four\n",
    }
    corpus = prepare("kaldi", files | {"wav/my talk.wav": 4, "wav/b.wav": 1})
    assert [(u.offset_s, u.duration_s, u.speaker) for u in corpus["train"]] == [
        (0.5, 1, "ann"),
        (2, 2, "ann"),
    ]
    assert [u.text for u in corpus["dev"]] == ["four"]
    assert "never run: u3" in prepare.err
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"duration": "long"}, "line 2: 'duration' must be a number"),
        ({"offset": -1}, "line 2: 'offset' must be a number"),
        ({"text": None}, "line 2: 'text' must be a string"),
    ],
)
def test_a_bad_manifest_gives_line_and_cause(tmp_path, row, cause):
    good = {"audio_filepath": "a.wav", "duration": 1, "text": "a"}
    with pytest.raises(SpeechError, match=cause):
        read_manifest(toys.write_rows(tmp_path / "a.jsonl", [good, good | row]))


def sidecars(*names):
    return {f"{n}.wav": 1 for n in names} | {f"{n}.txt": n.rpartition("/")[2] for n in names}


def test_splits_and_speakers_survive_wrappers_archives_and_separate_sources(cli, tmp_path):
    write(tmp_path / "all/rec", sidecars("train/ann/a", "dev/bo/b", "test/cy/c"))

    def prepared(*sources):
        assert (
            cli(
                "prepare",
                "folder",
                "-o",
                "data",
                "--overwrite",
                *(f"--source={s}" for s in sources),
            )[0]
            == 0
        )
        found = (toys.rows(tmp_path / f"data/{split}.jsonl") for split in ("train", "dev", "test"))
        return [[row["text"] for row in rows] for rows in found]

    expected = [["a"], ["b"], ["c"]]
    assert prepared("all") == prepared(shutil.make_archive("rec", "tar", "all")) == expected
    assert prepared("all/rec/train", "all/rec/dev", "all/rec/test") == expected
    (tmp_path / "all/rec/test/cy/c.txt").write_text("d")
    assert prepared(shutil.make_archive("rec", "tar", "all"))[2] == ["d"]


def test_files_with_one_name_stay_apart(prepare):
    spans = "".join(f"{n}/a.wav,hi,{s},{s + 1}\n" for n in "xyz" for s in range(4))
    corpus = prepare(
        "folder", {"a.csv": f"file,text,start,end\n{spans}"} | {f"{n}/a.wav": 4 for n in "xyz"}
    )
    assert [(len(part), len({u.path for u in part})) for part in corpus.values()] == [(4, 1)] * 3

    tables = {f"{n}/list.csv": "file,text\na.wav,hi\n" for n in "xy"}
    assert len(every(prepare("folder", tables, "--source=source/x", "--source=source/y"))) == 14


def test_a_lone_quote_swallows_no_rows(prepare):
    table = 'file\ttext\na.wav\t"Come\n\nb.wav\there\n\nc.wav\tnow."\n'
    corpus = prepare("folder", {"a.tsv": table, "a.wav": 1, "b.wav": 1, "c.wav": 1})
    assert [u.text for u in every(corpus)] == ['"Come', "here", 'now."']


def test_corpora_are_combined_once_each_with_stretches_of_no_speech(cli, toy, tmp_path):
    (tmp_path / "noise").mkdir()
    soundfile.write(tmp_path / "noise" / "long.wav", noise(20), RATE)
    sources = ["--source", toy.data, "--source", toy.data / "train.jsonl"]
    assert (
        cli("prepare", "combined", *sources, "--without", "c", "--no-speech", "noise", "-o", "all")[
            0
        ]
        == 0
    )
    rows = toys.rows(tmp_path / "all/train.jsonl") + toys.rows(tmp_path / "all/dev.jsonl")
    wanted = [r["text"] for r in toys.rows(toy.data / "train.jsonl") if " c" not in f" {r['text']}"]
    assert sorted(row["text"] for row in rows if row["text"]) == sorted(wanted)
    assert [row["duration"] for row in rows if not row["text"]] == [6.667] * 3
