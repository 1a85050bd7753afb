"""The trigger: a GRU whose output is 1 for a while after a given phrase has been said."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from speech.errors import SpeechError
from speech.models.checkpoint import Checkpoint, load_weights
from speech.models.trigger.config import STEP_S, TriggerConfig
from speech.models.trigger.matching import Matcher, Paths, Phrases, advance
from speech.models.trigger.phone_net import VOCABULARY, PhoneNet, PhoneState
from speech.nn.attention import Attention, AttentionState
from speech.settings import validated
from speech.text.phones import PHONES, SILENCE

KIND = "trigger"
_EMBEDDING = 12
_PLACES = 4  # ways of saying where in its phrase a phone is
_MEASURES = 7
_REWARD = 1.5  # for each phone matched, so that attention follows a match to its end
# A phrase's end is known only to within a step or two, so those steps are not scored.
_UNSURE_STEPS = 2
_LAST_PHONE_STEPS = 5  # nor are those in which it has all but ended
_GAIN = 3  # so that training can move the log-odds over their whole range in few steps


class Heard(NamedTuple):
    """For B streams, T steps and K phrases."""

    logits: Tensor  # (B, T, K)
    steps: Tensor  # (B, T, K): the length of the best match that ends there
    silence: Tensor  # (B, T): the phone network's probability that no phone is being said


@dataclass(frozen=True)
class TriggerState:
    templates: tuple[Tensor, Tensor, Tensor]
    attention: AttentionState  # with a row for each of the B * K phrases
    lengths: Tensor  # (B, 1, K, 1)
    phones: PhoneState | None = None
    paths: Paths | None = None
    matches: Tensor | None = None  # (B * K, 1, window - 1)
    hidden: Tensor | None = None


class Trigger(nn.Module):
    def __init__(self, config: TriggerConfig) -> None:
        super().__init__()
        self.config = config
        self.phones = PhoneNet(config.phones).requires_grad_(False)
        self.matcher = Matcher()
        self.embedding = nn.Embedding(len(PHONES), _EMBEDDING)
        self.attention = Attention("dot", len(PHONES), _EMBEDDING + _PLACES, _EMBEDDING)
        self.input = nn.Linear(_EMBEDDING + _PLACES + _MEASURES, config.size)
        self.match = nn.Linear(_MEASURES + config.size, 1)
        self.gru = nn.GRU(config.size + 1, config.size, batch_first=True)
        self.output = nn.Linear(config.size, 1)
        # At first the output is the match's cost alone, and training only has to refine it.
        with torch.no_grad():
            self.match.weight.zero_()[0, 0] = -1
            self.output.weight.zero_()
            self.output.bias.zero_()
            self.match.bias.zero_()
        self.window = round(config.label_window_ms / 1000 / STEP_S)

    @classmethod
    def load(cls, path: Path, device: torch.device | str = "cpu") -> "Trigger":
        stored = Checkpoint.load(path)
        if stored.kind != KIND:
            raise SpeechError(f"{path} is a {stored.kind} model, not a wake model")
        model = cls(validated(TriggerConfig, stored.config, path))
        load_weights(model, stored.weights, path)
        # Stored by columns, a matrix multiplies the few rows of a stream twice as fast.
        # cuDNN takes only rows.
        if torch.device(device).type == "cpu":
            for weight in (part for part in model.phones.parameters() if part.ndim == 2):
                weight.data = weight.data.T.contiguous().T
        return model.to(device).requires_grad_(False).eval()

    def checkpoint(self) -> Checkpoint:
        """The phone network is nearly all of the file and is frozen, so it is kept in 16 bits."""
        halved = {
            name: part.half() for name, part in self.phones.state_dict(prefix="phones.").items()
        }
        weights = {**self.state_dict(), **halved}
        return Checkpoint(KIND, self.config.model_dump(mode="json"), VOCABULARY, weights)

    def start(self, phrases: Phrases) -> TriggerState:
        mask = phrases.phones != SILENCE
        lengths, done = mask.sum(-1, keepdim=True), mask.cumsum(-1)
        places = [done / lengths, done == lengths, done == lengths - 1, done / 8]
        memory = torch.cat([self.embedding(phrases.phones), torch.stack(places, -1)], -1)
        with torch.autocast(mask.device.type, enabled=False):  # only the phone network gains by it
            attention = self.attention.start(memory.flatten(0, 1), mask.flatten(0, 1))
            templates = self.matcher.templates(phrases)
        assert attention.bias is not None
        attention = replace(attention, bias=attention.bias + _REWARD * done.flatten(0, 1))
        return TriggerState(templates, attention, lengths[:, None])

    def step(self, power: Tensor, state: TriggerState) -> tuple[Heard, TriggerState]:
        """Advance by mel power, (B, 4T, bands)."""
        logits, phones = self.phones.step(power, state.phones)
        with torch.autocast(power.device.type, enabled=False):
            return self.judge(logits.softmax(-1), replace(state, phones=phones))

    def judge(self, heard: Tensor, state: TriggerState) -> tuple[Heard, TriggerState]:
        """Advance by the phone network's probabilities, (B, T, roles, phones)."""
        paths, last = advance(self.matcher.fits(heard, state.templates), state.paths)
        batch, steps, count, _ = paths.score.shape
        ends = state.lengths.expand(-1, steps, -1, -1)
        cost, duration = -paths.score.gather(-1, ends), paths.steps.gather(-1, ends)
        lengths = state.lengths.expand_as(cost)
        silence = heard[:, :, 0, SILENCE, None, None].expand_as(cost)
        scaled = [cost, cost / lengths, cost / duration, duration / lengths, duration, lengths]
        measures = torch.cat([torch.cat(scaled, -1).log1p() - 1, silence], -1)
        # The query is the phone being heard, and the match so far says where to look for it.
        queries = heard[:, None, :, 0].expand(-1, count, -1, -1).flatten(0, 1)
        context = self.attention.attend(queries, state.attention, _by_phrase(paths.score[..., 1:]))
        measures = _by_phrase(measures)
        inputs = self.input(torch.cat([context, measures], -1)).tanh()
        # The best recent match is handed to the GRU, which is slow to learn to hold it by itself.
        matches = self.match(torch.cat([measures, inputs], -1)).mT
        before = state.matches
        if before is None:
            before = matches.new_full((len(matches), 1, self.window - 1), -_GAIN)
        matches = torch.cat([before, matches], -1)
        held = nn.functional.max_pool1d(matches, self.window, 1).mT
        outputs, hidden = self.gru(torch.cat([inputs, held], -1), state.hidden)
        logits = ((held + self.output(outputs)) * _GAIN).view(batch, count, steps).mT
        state = replace(state, paths=last, matches=matches[..., steps:], hidden=hidden)
        return Heard(logits, duration[..., 0], heard[:, :, 0, SILENCE]), state

    def forward(
        self, power: Tensor, phones: Tensor, breaks: Tensor, ends: Tensor
    ) -> dict[str, Tensor]:
        """`ends`, (B, T, K), is true at the steps in which a phrase ends."""
        logits = self.step(power, self.start(Phrases(phones, breaks)))[0].logits
        labels, scored = self.labels(ends)
        losses = nn.functional.binary_cross_entropy_with_logits(
            logits, labels.float(), None, reduction="none"
        )
        steps = (losses * scored).mean() * 10
        # One step is enough for a false alarm, so each stream's worst counts for more.
        worst = nn.functional.softplus(logits.masked_fill(labels | ~scored, -30).amax(1)).mean()
        return {"loss": steps + worst, "steps": steps}

    def labels(self, ends: Tensor) -> tuple[Tensor, Tensor]:
        """The extended labels for `ends`, (B, T, K), and which steps are scored."""
        delay, window = self.config.phones.delay_steps, self.window
        labels = _within(ends, delay, delay + window)
        near = _within(ends, delay - _LAST_PHONE_STEPS, delay + window + _UNSURE_STEPS)
        return labels, labels | ~near


def phrase_batch(rows: Sequence[Sequence[Sequence[Sequence[int]]]]) -> Phrases:
    """For each stream, the same number of phrases; a phrase is words, and a word is phones."""
    longest = max(sum(map(len, phrase)) for row in rows for phrase in row)

    def padded(values: list[int]) -> list[int]:
        return values + [0] * (longest - len(values))

    phones = [[padded([p for word in phrase for p in word]) for phrase in row] for row in rows]
    breaks = [
        [padded([i == len(w) for w in phrase[:-1] for i in range(1, len(w) + 1)]) for phrase in row]
        for row in rows
    ]
    return Phrases(torch.tensor(phones), torch.tensor(breaks, dtype=torch.bool))


def _within(ends: Tensor, start: int, stop: int) -> Tensor:
    """True from `start` steps after each end until `stop` steps after it."""
    steps = torch.arange(ends.shape[1], device=ends.device)
    since = steps[:, None] - steps
    return ((since >= start) & (since < stop)).float() @ ends.float() > 0


def _by_phrase(values: Tensor) -> Tensor:
    """(B, T, K, D) to (B * K, T, D)."""
    return values.transpose(1, 2).flatten(0, 1)
