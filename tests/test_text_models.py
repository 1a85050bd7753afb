import json
import random
import subprocess
import sys
from datetime import date

import pytest
import torch

from data_tools import dates
from data_tools.corpus import Request
from speech.cli.main import main
from speech.evaluation import text_metrics
from speech.evaluation.text_metrics import Answer
from speech.models.checkpoint import Checkpoint, trained_model
from speech.nn.attention_decoder import AttentionDecoder
from speech.nn.pointer import Pointer, coverage_loss
from speech.training.config import presets, recipes
from tests import toys
from tests.preparing.sources import write
from tests.test_trained_model import evaluate

SMALL = """model.encoder.size=32 model.encoder.layers=1 model.decoder.size=32 model.dropout=0
    model.decoder.embedding_size=16 model.decoder.attention_size=16 training.warmup_steps=10
    training.batch_size=200 training.learning_rate=1e-2 training.average=1 --device=cpu"""
COPIER = """
kind = "seq2seq"
[model]
source = { tokens = "words", min_frequency = 5, max_length = 9 }
target = { tokens = "words", max_length = 9 }
shared_vocabulary = true
decoder = { pointer = true }
[training]
epochs = 25
"""


def sizes(**settings):
    usual = {"cell": "gru", "attention": "additive", "coverage": False, "dropout": 0}
    return usual | {"size": 5, "embedding_size": 3, "attention_size": 4} | settings


@pytest.fixture(scope="module")
def copier(tmp_path_factory):
    """A model that turns "call X at Y" into "Y X", where no name is common enough to be known."""
    root, chance = tmp_path_factory.mktemp("copier"), random.Random(0)
    names = [["".join(chance.choices("bcdfgklmnp", k=6)) for _ in "xy"] for _ in range(100)]
    (root / "pairs.tsv").write_text("".join(f"call {x} at {y}\t{y} {x}\n" for x, y in names))
    (root / "config.toml").write_text(COPIER)
    assert main(["prepare", "pairs", "--source", f"{root}/pairs.tsv", "-o", f"{root}/data"]) == 0
    assert (
        main(["train", str(root), "--data", f"{root}/data", "-o", f"{root}/run", *SMALL.split()])
        == 0
    )
    return root / "run"


def test_the_copy_distribution_sums_attention_over_equal_words():
    pointer = Pointer(1)
    pointer.gate.weight.data[:], pointer.gate.bias.data[:] = 1, 0
    vocabulary, weights = torch.tensor([[[0.1, 0.2, 0.7]]]), torch.tensor([[[0.1, 0.2, 0.3, 0.4]]])
    step = torch.tensor([[[3.0]]]).log()  # a gate of 3/4
    mixed = pointer(vocabulary.log(), weights, torch.tensor([[2, 4, 2, 4]]), step).exp()
    assert mixed.flatten().tolist() == pytest.approx(
        [0.075, 0.15, 0.525 + 0.1, 0, 0.15, 0, 0], abs=1e-6
    )


def test_coverage_loss_is_the_overlap_with_earlier_attention():
    weights = torch.tensor([[[0.5, 0.5, 0], [0.2, 0, 0.8], [1, 0, 0], [1, 0, 0]]])
    mask = torch.tensor([[True, True, True, False]])
    assert coverage_loss(weights, mask) == pytest.approx((0 + 0.2 + 0.7) / 3)


@pytest.mark.parametrize(
    "settings",
    [{"pointer": True, "coverage": True}, {"attention": "none"}, {"feed_previous": False}],
)
def test_stepwise_and_alone_equals_teacher_forcing_in_a_batch(settings):
    torch.manual_seed(0)
    decoder = AttentionDecoder(7, 6, **sizes(**settings))
    memory, lengths = torch.randn(2, 5, 6), torch.tensor([5, 3])
    source, targets = (
        torch.tensor([[2, 3, 4, 5, 0], [7, 3, 0, 0, 0]]),
        torch.tensor([[2, 3], [7, 3]]),
    )
    taught = decoder.teach(memory, lengths, targets, source).log_probs
    torch.testing.assert_close(taught.exp().sum(-1), torch.ones(2, 3))
    state = decoder.start(memory[1:, :3], lengths[1:], source[1:, :3])
    for step, token in enumerate([0, 7, 3]):
        decoded = decoder(torch.tensor([[token]]), state)
        state, found = decoded.state, decoded.log_probs[0, 0]
        torch.testing.assert_close(found, taught[1, step, : len(found)])
    other = decoder.teach(memory, lengths, targets.flip(1), source).log_probs
    assert torch.equal(other, taught) == ("feed_previous" in settings)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_new_words_are_copied(cli, copier, beam_size):
    result = cli("generate", copier, "call Zo\u00eb at \u5317\u4eac", "--beam-size", beam_size)
    assert result == (0, "\u5317\u4eac Zo\u00eb\n", "")


def test_each_line_of_a_pipe_gets_one_line_back_at_once(copier):
    command = [sys.executable, "-m", "speech", "generate", copier]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, bufsize=0) as process:
        process.stdin.write(b"\xef\xbb\xbfcall ann at home\r\n")
        assert process.stdout.readline() == b"home ann\n"
        out, err = process.communicate(b"\n" + b"call " * 10 + b"\ncall bo at work")
    assert (process.returncode, out) == (1, b"\n\nwork bo\n")
    assert b"line 3: it has 10 tokens, and this model's limit is 9" in err


def test_truncation_is_chosen_and_never_silent(cli, copier):
    train = ["train", copier / "settings.toml", "--data", copier.parent / "data", "-o", "cut"]
    cutting = ["model.truncate=true", "model.source.max_length=3", "training.epochs=1"]
    assert "90 tails of sources" in cli(*train, *cutting)[2]
    assert "only the first 3 of its 4 tokens" in cli("generate", "cut", "call a at b")[2]


def test_coverage_can_be_added_to_a_trained_model(cli, copier, tmp_path):
    settings = (copier / "settings.toml").read_text()
    (tmp_path / "more.toml").write_text(settings.replace("coverage = false", "coverage = true"))
    train = ["train", "more.toml", "--data", copier.parent / "data", "-o", "more"]
    changes = [f"init={copier}/model.safetensors", "training.epochs=1", 'model.metrics=["exact"]']
    assert "dev coverage" in cli(*train, *changes, "training.learning_rate=1e-4")[2]
    assert evaluate(cli, "more", copier.parent / "data/test.jsonl")["exact"] == 100


def test_evaluate_and_plot(cli, copier, tmp_path):
    manifest = copier.parent / "data/test.jsonl"
    assert "exact: 100.00%" in cli("evaluate", copier, manifest)[1]
    assert cli("plot", copier, "call $_ at zed", "-o", "map.svg")[0] == 0
    assert "zed" in (tmp_path / "map.svg").read_text()
    assert (
        cli("plot", copier, manifest, "--by-length", "--compare", copier, "-o", "bleu.svg")[0] == 0
    )
    assert "BLEU" in (tmp_path / "bleu.svg").read_text()
    assert "--lm is for speech" in cli("evaluate", copier, manifest, "--lm", "a.txt")[2]


def test_a_model_of_the_wrong_kind_is_named(cli, copier):
    assert "not a text model" in cli("generate", "birnn-en", "hello")[2]
    assert "not a speech recogniser" in cli("transcribe", "a.wav", "--model", copier)[2]


@pytest.mark.parametrize(
    "name", [n for n, path in (recipes() | presets()).items() if "seq2seq" in path.read_text()]
)
@pytest.mark.gpu
def test_each_recipe_overfits_when_shrunk(cli, tmp_path, name):
    pairs = [("ab", "x y"), ("ba", "y x z"), ("abb", "z"), ("b", "y y")]
    for split in ("train", "dev"):
        toys.write_rows(
            tmp_path / f"{split}.jsonl", [{"source": s, "target": t} for s, t in pairs * 2]
        )
    settings = [
        *SMALL.split(),
        "training.epochs=60",
        "training.average_of=last",
        "model.metrics=[exact]",
        "--device=auto",
    ]
    assert cli("train", name, "--data", ".", "-o", "run", *settings)[0] == 0
    assert evaluate(cli, "run", "train.jsonl")["exact"] == 100
    assert (recipes() | presets())[name].with_name("README.md").is_file()


def test_the_shipped_g2p(cli):
    assert cli("generate", "g2p", "Smart mirror!")[1] == "S M AA R T | M IH R ER\n"
    assert "does not know '\u0436'" in cli("generate", "g2p", "a\u0436")[2]
    assert trained_model("g2p").stat().st_size < 4_000_000
    assert Checkpoint.load(trained_model("g2p")).kind == "seq2seq"


def test_metrics_on_worked_examples():
    rows = [Answer("", ["K AE T"], "K AE T"), Answer("", ["R EH D S", "R IY D"], "R IY T")]
    assert text_metrics.exact(rows) == {"exact": 50}
    assert text_metrics.error_rate(rows) == {"error_rate": 16.67}
    scores = text_metrics.token_accuracy([Answer("", [], "", [[2, 3, 1]], [2, 9, 1, 4])])
    assert scores == {"token_accuracy": 50, "strict_token_accuracy": 25}
    same = [Answer("", ["a b c d", "e"], "a b c d"), Answer("", ["f g h i"], "f g h i")]
    assert text_metrics.bleu(same)["bleu"] == 100
    scores = text_metrics.rouge(
        [Answer("Cats run. Dogs sit.", ["no", "cat runs"], "dogs sit now dogs sit now")]
    )
    assert (scores["rouge1"], scores["lead_sentence"]["rouge2"]) == (0, 100)
    assert (scores["repeated_3grams"], scores["novel_1grams"]) == (25, 33.33)
    assert (
        text_metrics.rouge([Answer("", ["\u0436\u0443\u043a"], "\u0436\u0443\u043a")])["rouge1"]
        == 100
    )


def test_dates_are_said_rightly_and_test_dates_are_unseen(tmp_path):
    chance = random.Random(0)
    for day, ways in {
        date(1979, 5, 3): {"3 May 1979", "the third of May nineteen seventy nine"},
        date(2005, 12, 22): {"December 22nd, 2005", "December twenty-second twenty oh five"},
        date(2000, 9, 30): {"Saturday, 30 Sept 2000", "September thirtieth two thousand"},
    }.items():
        assert ways <= {dates.phrase(day, chance) for _ in range(30_000)}
    targets = [pair.targets for part in dates.read(Request(tmp_path)).values() for pair in part]
    assert len(set(targets)) == len(targets)


@pytest.fixture
def prepare(cli, tmp_path):
    def run(corpus, files):
        write(tmp_path / "source", files)
        status, _, run.err = cli(
            "prepare", corpus, "--overwrite", "--source", "source", "-o", "data"
        )
        assert status == 0, run.err
        found = (toys.rows(tmp_path / f"data/{split}.jsonl") for split in ("train", "dev", "test"))
        return [[(row["source"], row["target"]) for row in rows] for rows in found]

    return run


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", 'one, two\t"eins" zwei\nthree\tdrei\n'),
        ("a.tsv", 'Target\tSource\r\n"eins" zwei\tone, two\r\n\r\ndrei\tthree'.encode("utf-16")),
        ("a.csv", 'src,tgt\n"one, two","""eins"" zwei"\nthree,drei\n'),
        (
            "a.jsonl",
            '{"input": "one, two", "output": "\\"eins\\" zwei"}\n'
            '{"source": "three", "target": ["drei"]}',
        ),
    ],
)
def test_own_pairs(prepare, name, content):
    train, dev, _ = prepare("pairs", {name: content})
    assert sorted(train + dev) == [("one, two", '"eins" zwei'), ("three", "drei")]


def test_multi30k_loses_duplicates_and_leaks(prepare):
    files = {
        "train.en": "a\na\nB.\nc\nd\n",
        "train.de": "A\nA\nB\nC\nD\n",
        "val.en": "b\n",
        "val.de": "B\n",
    }
    files |= {"test_2016_flickr.en": "c\n", "test_2016_flickr.de": "C\n"}
    assert prepare("multi30k", files) == [[("a", "A"), ("d", "D")], [("b", "B")], [("c", "C")]]
    assert "2 whose source is also in dev or test" in prepare.err


def test_scitldr_cmudict_and_stories(prepare):
    def paper(name):
        return json.dumps(
            {"paper_id": name, "source": [f"{name}.\n", "More."], "target": ["x", "y"]}
        )

    files = {f"SciTLDR-A/{split}.jsonl": paper(split) for split in ("train", "dev", "test")}
    assert prepare("scitldr", files)[2] == [("test. More.", ["x", "y"])]

    entries = "read R EH1 D\nread(2) R IY1 D # verb\nin IH0 N\nin(2) IH1 N\na.m. EY2 EH1 M\n"
    train, dev, _ = prepare("cmudict", {"cmudict.dict": entries})
    assert sorted(train + dev) == [("in", "IH N"), ("read", ["R EH D", "R IY D"])]

    listed = "86f7e437faa5a7fce15d1ddcb9eaeaea377667b8"  # the SHA-1 of "a"
    files = {
        f"cnn/stories/{listed}.story": "Caption\n\nText.\n\n@highlight\n\nOne\n\n@highlight\n\nTwo"
    }
    files |= {"cnn/stories/other.story": "Else.\n@highlight\nThree", "urls/all_val.txt": "a\n"}
    assert prepare("cnn-dailymail", files)[:2] == [
        [("Else.", "Three.")],
        [("Caption. Text.", "One. Two.")],
    ]


def test_pairs_keep_their_splits_and_their_first_rows(prepare):
    files = {"a.csv": "source,target,split\na,A,test\nb,B,dev\n", "b.tsv": "c\tC\ninput\toutput\n"}
    assert prepare("pairs", files) == [
        [("c", "C"), ("input", "output")],
        [("b", "B")],
        [("a", "A")],
    ]


def test_prepare_never_replaces_its_source(cli, tmp_path):
    rows = [{"source": letter, "target": "x", "note": 1} for letter in "abc"]
    path = toys.write_rows(tmp_path / "train.jsonl", rows)
    command = "prepare", "pairs", "--source", ".", "-o", tmp_path, "--overwrite"
    assert "would replace" in cli(*command)[2]
    assert toys.rows(path) == rows
