"""Time Parakeet here, in `transformers`, and as a plain int8 ONNX export, as whole processes.

The export is what sherpa-onnx and onnx-asr run: `torch.onnx.export`, then ONNX Runtime's dynamic
quantiser on the matrix products. It is made once, which takes several times the model's size in
memory. The peers read each file whole, so give them a set of short clips.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.processes import OURS, manifest, measure, score

RATE = 16_000


def export(checkpoint: str, folder: Path) -> None:
    import torch
    import transformers
    from onnxruntime.quantization import quantize_dynamic

    model: Any = transformers.ParakeetForTDT.from_pretrained(checkpoint).eval()
    config = model.config

    class Part(torch.nn.Module):
        def __init__(self, function: Callable[..., Any]) -> None:
            super().__init__()
            self.model, self.forward = model, function

    def encoder(features: Any) -> Any:
        return model.encoder_projector(model.encoder(features).last_hidden_state)

    def predictor(token: Any, hidden: Any, cell: Any) -> Any:
        output, state = model.decoder.lstm(model.decoder.embedding(token), (hidden, cell))
        return model.decoder.decoder_projector(output)[0, 0], *state

    def joint(frame: Any, predicted: Any) -> Any:
        return model.joint.head((frame + predicted).relu()[None])[0]

    shape = config.num_decoder_layers, 1, config.decoder_hidden_size
    examples: dict[Callable[..., Any], tuple[Any, ...]] = {
        encoder: (torch.zeros(1, 100, config.encoder_config.num_mel_bins),),
        predictor: (torch.zeros(1, 1, dtype=torch.long), torch.zeros(shape), torch.zeros(shape)),
        joint: (torch.zeros(shape[2]), torch.zeros(shape[2])),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for part, example in examples.items():
        with tempfile.TemporaryDirectory(dir=folder) as scratch, torch.no_grad():
            path, names = f"{scratch}/float.onnx", [f"x{n}" for n in range(len(example))]
            varying = {"x0": {1: "frames"}} if part is encoder else None
            torch.onnx.export(
                Part(part), example, path, input_names=names, dynamic_axes=varying, dynamo=False
            )
            kinds = ["MatMul", "Gemm", "LSTM"]
            # Without VNNI, weights of the full range overflow the kernel's 16-bit sums.
            output = folder / f"{part.__name__}.onnx"
            quantize_dynamic(path, output, kinds, per_channel=True, reduce_range=True)
    from librosa.filters import mel

    np.save(folder / "mel.npy", mel(sr=RATE, n_fft=512, n_mels=config.encoder_config.num_mel_bins))


def with_transformers(args: argparse.Namespace) -> Callable[[np.ndarray], list[int]]:
    import torch
    import transformers

    torch.set_num_threads(args.threads)
    model: Any = transformers.ParakeetForTDT.from_pretrained(args.checkpoint).eval()
    bands = model.config.encoder_config.num_mel_bins
    extractor = transformers.ParakeetFeatureExtractor(feature_size=bands)

    def tokens(samples: np.ndarray) -> list[int]:
        inputs = extractor(
            samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True
        )
        return model.generate(**inputs, max_length=1000).sequences[0].tolist()

    return tokens


def with_onnx(args: argparse.Namespace) -> Callable[[np.ndarray], list[int]]:
    """Like the libraries that run such an export, it does without torch."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or three pools fight
    encoder, predictor, joint = (
        onnxruntime.InferenceSession(args.export / f"{name}.onnx", options)
        for name in ("encoder", "predictor", "joint")
    )
    config = json.loads(Path(args.checkpoint, "config.json").read_bytes())
    blank, size = config["blank_token_id"], config["vocab_size"]
    filters, window = np.load(args.export / "mel.npy"), np.pad(np.hanning(400), 56)

    def predict(token: int, hidden: np.ndarray, cell: np.ndarray) -> list[np.ndarray]:
        return predictor.run(None, {"x0": np.array([[token]]), "x1": hidden, "x2": cell})

    def tokens(samples: np.ndarray) -> list[int]:
        emphasised = np.pad(samples - 0.97 * np.pad(samples[:-1], (1, 0)), 256)
        windows = np.lib.stride_tricks.sliding_window_view(emphasised, 512)[::160]
        power = np.abs(np.fft.rfft(windows * window)).astype("f4") ** 2
        features = np.log(np.einsum("tf,bf->tb", power, filters) + 2**-24)
        features = (features - features.mean(0)) / (features.std(0) + 1e-5)
        frames = encoder.run(None, {"x0": features[None]})[0][0]
        zeros = np.zeros(predictor.get_inputs()[1].shape, "f4")
        predicted, *state = predict(blank, zeros, zeros)
        found, frame = list[int](), 0
        while frame < len(frames) and len(found) < 1000:
            (logits,) = joint.run(None, {"x0": frames[frame], "x1": predicted})
            token, duration = int(logits[:size].argmax()), logits[size:].argmax()
            frame += max(config["durations"][duration], token == blank)
            if token != blank:
                found.append(token)
                predicted, *state = predict(token, *state)
        return found

    return tokens


PEERS = {"onnx": with_onnx, "transformers": with_transformers}


def transcribe(args: argparse.Namespace) -> None:
    import soundfile
    from tokenizers import Tokenizer

    tokens = PEERS[args.peer](args)
    tokenizer = Tokenizer.from_file(f"{args.checkpoint}/tokenizer.json")
    args.output_dir.mkdir()
    for path in args.paths:
        text = tokenizer.decode(tokens(soundfile.read(path, dtype="float32")[0]))
        (args.output_dir / f"{path.stem}.json").write_text(json.dumps({"text": text}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="a set of 16 kHz clips")
    parser.add_argument("--checkpoint", required=True, help="the model's folder")
    parser.add_argument("--export", type=Path, required=True, help="a folder for the ONNX files")
    parser.add_argument("--first", type=int, help="use only this many files")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--peer", choices=[*PEERS, "export"], help=argparse.SUPPRESS)
    parser.add_argument("--output-dir", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        return export(args.checkpoint, args.export) if args.peer == "export" else transcribe(args)

    references = dict(list(manifest(args.paths[0]).items())[: args.first])
    files, ours = list(references), [*OURS, "--model", args.checkpoint]
    peer = [sys.executable, "-m", "benchmarks.parakeet_peers", "--checkpoint", args.checkpoint]
    peer += ["--export", str(args.export)]
    with tempfile.TemporaryDirectory() as scratch:
        if not (args.export / "mel.npy").exists():
            measure([*peer, "--peer=export"], files, Path(scratch), args.threads)
        measure(ours, files[:1], Path(scratch), args.threads)  # which prepares our graphs
        commands = {"speech": ours} | {name: [*peer, f"--peer={name}"] for name in PEERS}
        for name, command in commands.items():
            run = measure(command, files, Path(scratch, name), args.threads)
            errors = score(references, Path(scratch, name))
            print(f"{name:14}{run.seconds:6.1f} s{run.peak_mb:6.0f} MB  WER {errors}", flush=True)
    return None


if __name__ == "__main__":
    main()
