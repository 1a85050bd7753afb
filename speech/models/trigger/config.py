"""What wake checkpoints say of themselves. Defaults are part of the format: they never change."""

from typing import Annotated

from pydantic import Field

from speech.settings import Count, Settings

SAMPLE_RATE = 44_100
BANDS = 40
MAX_HZ = 7600
HOP_MS = 10
STRIDE = 4  # spectrogram frames in each step of the GRUs
STEP_S = STRIDE * HOP_MS / 1000


class PhoneNetConfig(Settings):
    channels: Count = 32
    size: Count = 256
    layers: Count = 3
    delay_steps: Annotated[int, Field(ge=0, le=10)] = 3  # heard after a phone before it is named


class TriggerConfig(Settings):
    phones: PhoneNetConfig = PhoneNetConfig()
    size: Count = 24
    # How long the label stays 1 after the phrase. 40 is a single step.
    label_window_ms: Annotated[int, Field(ge=40, le=1000, multiple_of=40)] = 400
    phrase: str = ""  # the only one that it is for, as `listen --wake` takes it
    threshold: float = 0  # the log-odds at which it wakes, when nothing confirms it
    candidate_threshold: float = -4  # and at which it asks for confirmation
