"""torchaudio, whose features work even where its compiled part, which needs CUDA, does not load."""

import sys
from unittest import mock

try:
    import torchaudio

    COMPILED = True
except OSError:
    sys.modules["torchaudio._extension"] = mock.MagicMock(_IS_TORCHAUDIO_EXT_AVAILABLE=False)
    import torchaudio

    COMPILED = False

__all__ = ["COMPILED", "torchaudio"]
