"""Who speaks within ten seconds, by pyannote's segmentation model (Plaquet and Bredin, 2023)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from speech.errors import SpeechError
from speech.models.checkpoint import load_weights
from speech.models.speaker.onnx_files import find_onnx

RATE = 16_000
STEP = 160  # samples for each entry of a mask
WINDOW_STEPS = 1000
Mask = NDArray[np.bool_]

_REPOSITORY = "onnx-community/pyannote-segmentation-3.0"
_HOP, _FIELD = 270, 991  # of the model's frames, in samples
# The model's classes: nobody, each of three voices, and each pair of them.
_VOICES = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool
)


class Segmenter(nn.Module):
    """Three convolutions, of which the first has band-pass filters, and bidirectional LSTMs."""

    def __init__(self) -> None:
        super().__init__()
        self.wav_norm1d = nn.InstanceNorm1d(1, affine=True)
        self.conv1d = nn.ModuleList(
            [nn.Conv1d(1, 80, 251, 10, bias=False), nn.Conv1d(80, 60, 5), nn.Conv1d(60, 60, 5)]
        )
        self.norm1d = nn.ModuleList(nn.InstanceNorm1d(size, affine=True) for size in (80, 60, 60))
        self.lstm = nn.LSTM(60, 128, 4, batch_first=True, bidirectional=True)
        self.linear = nn.ModuleList([nn.Linear(256, 128), nn.Linear(128, 128)])
        self.classifier = nn.Linear(128, len(_VOICES))

    def forward(self, windows: Tensor) -> Tensor:
        """(B, samples) to the logits of the classes, (B, frames, 7)."""
        hidden, relu = self.wav_norm1d(windows[:, None]), nn.functional.leaky_relu
        for index, (convolution, norm) in enumerate(zip(self.conv1d, self.norm1d, strict=True)):
            hidden = convolution(hidden) if index else convolution(hidden).abs_()
            hidden = relu(norm(nn.functional.max_pool1d(hidden, 3)))
        hidden = self.lstm(hidden.mT)[0]
        for layer in self.linear:
            hidden = relu(layer(hidden))
        return self.classifier(hidden)

    def voices(self, windows: Tensor) -> Mask:
        """(B, samples) to (B, steps, 3): when each of three voices speaks, in no fixed order."""
        classes = self(windows).argmax(2).cpu().numpy()
        centres = (np.arange(WINDOW_STEPS) + 0.5) * STEP
        frames = np.rint((centres - _FIELD / 2) / _HOP).astype(int).clip(0, classes.shape[1] - 1)
        return _VOICES[classes[:, frames]]


def load_segmenter() -> Segmenter:
    """From the ONNX file, since the original weights need an account to download."""
    import onnx

    path = find_onnx(_REPOSITORY)
    try:
        graph = onnx.load(path).graph
    except Exception as error:  # protobuf's errors share no base with the library's
        raise SpeechError(f"{path} is damaged, or is not an ONNX model") from error
    stored = {it.name: torch.tensor(onnx.numpy_helper.to_array(it)) for it in graph.initializer}
    weights = {name.removeprefix("sincnet."): it for name, it in stored.items() if name[0] != "/"}
    weights = {name: it for name, it in weights.items() if not name.startswith("onnx::")}
    weights["conv1d.0.weight"] = stored["/sincnet/conv1d.0/Concat_2_output_0"]
    products = (stored[node.input[1]].T for node in graph.node if node.op_type == "MatMul")
    weights |= zip(
        ("linear.0.weight", "linear.1.weight", "classifier.weight"), products, strict=True
    )
    for layer, node in enumerate(node for node in graph.node if node.op_type == "LSTM"):
        inputs, recurrents, biases = (stored[name] for name in node.input[1:4])
        names = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
        for name, both in zip(names, (inputs, recurrents, *biases.chunk(2, 1)), strict=True):
            # ONNX's gates are input, output, forget and cell, and torch's end with the output.
            ahead, back = both.unflatten(1, (4, -1))[:, [0, 2, 3, 1]].flatten(1, 2)
            weights |= {f"lstm.{name}_l{layer}": ahead, f"lstm.{name}_l{layer}_reverse": back}
    with torch.random.fork_rng(devices=[]):
        model = Segmenter()
    load_weights(model, weights, path)
    return model.requires_grad_(False).eval()
