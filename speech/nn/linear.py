"""Linear layers for pretrained weights."""

from torch import nn


class PretrainedLinear(nn.Linear):
    """Skips the random initialisation, which takes longer than loading the weights does."""

    def reset_parameters(self) -> None:
        pass
