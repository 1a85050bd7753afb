"""The file that holds a model trained here: safetensors, with its description in the header."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from speech.errors import SpeechError
from speech.files import atomic_path
from speech.text.vocabulary import Vocabulary

FORMAT_VERSION = 1
_HEADER = "speech"
_SHIPPED = ("birnn-en", "g2p", "speakers", "wake")


@dataclass(frozen=True)
class Checkpoint:
    kind: str
    config: dict[str, Any]
    vocabulary: Vocabulary  # of the output
    weights: Mapping[str, Tensor]
    source_vocabulary: Vocabulary | None = None
    word_pairs: str = ""  # counts for a language model, from `ngram.packed`

    def save(self, path: Path) -> None:
        header = {"kind": self.kind, "config": self.config, "vocabulary": asdict(self.vocabulary)}
        if self.source_vocabulary:
            header["source_vocabulary"] = asdict(self.source_vocabulary)
        if self.word_pairs:
            header["word_pairs"] = self.word_pairs
        write_tensors(path, self.weights, header)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        weights, header = read_tensors(path)
        try:
            source = (
                _vocabulary(header["source_vocabulary"]) if "source_vocabulary" in header else None
            )
            vocabulary = _vocabulary(header["vocabulary"])
            pairs = header.get("word_pairs", "")
            return cls(header["kind"], dict(header["config"]), vocabulary, weights, source, pairs)
        except (KeyError, TypeError, ValueError) as error:
            raise SpeechError(f"{path} does not describe a model: it lacks {error}") from error


def _vocabulary(stored: dict[str, Any]) -> Vocabulary:
    merges = tuple((a, b) for a, b in stored["merges"])
    return Vocabulary(tuple(stored["tokens"]), merges, stored.get("whole_words", False))


def model_kind(model: str | os.PathLike[str]) -> str:
    path = trained_model(model)
    return Checkpoint.load(path).kind if path else "whisper"


def shipped_model(name: str) -> Path:
    return Path(__file__).parent / "shipped" / f"{name}.safetensors"


def trained_model(model: str | os.PathLike[str]) -> Path | None:
    """The file that `model` names: itself, a run's or a shipped one. None if it is pretrained."""
    if model in _SHIPPED:
        return shipped_model(str(model))
    path = Path(os.path.expanduser(model))
    if os.path.isfile(path / "settings.toml"):
        return path / "model.safetensors"
    # A file that is named like one of Whisper's sizes must not hide that size.
    is_file = os.path.isfile(path) and (path.suffix not in ("", ".en") or str(model) != path.name)
    return path if is_file or path.suffix == ".safetensors" else None


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    # Copies, because cuDNN keeps an RNN's weights in one buffer, which safetensors refuses.
    plain = {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    described = json.dumps({"format_version": FORMAT_VERSION, **header})
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(plain, {_HEADER: described}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not path.is_file():
        raise SpeechError(f"{path}: there is no such model file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            described = (file.metadata() or {}).get(_HEADER)
            if described is None:
                raise SpeechError(f"{path} was not written by speech; for Whisper, name its folder")
            header = dict(json.loads(described))
            if (version := header.get("format_version")) != FORMAT_VERSION:
                raise SpeechError(f"{path} has format version {version}; upgrade speech to read it")
            return {name: file.get_tensor(name).clone() for name in file.keys()}, header  # noqa: SIM118
    except (safetensors.SafetensorError, RecursionError, TypeError, ValueError) as error:
        raise SpeechError(f"{path} is damaged, or is not a safetensors file: {error}") from error


def weights_digest(weights: Mapping[str, Tensor]) -> str:
    """Tells a checkpoint from its fine-tunes, whichever tensors they changed.

    Training changes all of a tensor or none, so each one's start is enough. That is taken in
    float16, as Whisper was published, so that the type in which it was saved does not matter.
    """
    starts = [tensor.flatten()[:256].half() for _, tensor in sorted(weights.items())]
    return hashlib.sha256(torch.cat(starts).cpu().numpy().tobytes()).hexdigest()[:16]


def load_weights(
    model: nn.Module, weights: Mapping[str, Tensor], source: object, *, assign: bool = False
) -> None:
    """Strictly: every tensor must be there, in its shape, and no other."""
    try:
        model.load_state_dict(weights, assign=assign)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:200]
        raise SpeechError(f"{source}: the weights do not fit its config: {cause}") from error
