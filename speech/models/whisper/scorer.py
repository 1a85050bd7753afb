"""Whisper's decoder as a scorer for the beam search.

An item's beams share one cache, to which each step adds a slot for every beam. A beam has a mask of
its ancestors' slots, so that the cache is never copied when the beams change places.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from speech.decoding.search import Hypothesis, Scorer
from speech.models.whisper.decoder import Memory
from speech.models.whisper.encoder import Pooled
from speech.models.whisper.frozen_decoder import FrozenDecoder
from speech.tensors import upload

# A CPU would spend its time on the empty slots, so there the cache grows by this many steps.
_ROOM_STEPS = 8
_STEADYING_ROWS = 3  # of a prompt's attention, which steady the statistics of a short text


class Prompt(NamedTuple):
    context: list[int]  # earlier text
    start: list[int]  # the control tokens
    known: list[int]  # the beginning of the clip's own text


class _State(NamedTuple):
    step: Tensor  # a scalar
    items: Tensor  # (B,): each one's number among the prompts
    prompt_lengths: Tensor  # (B,)
    ancestors: Tensor  # (rows, S)
    cache: list[Tensor]
    memory: Memory


class WhisperScorer(Scorer[_State]):
    """Continues each clip's prompt by at most `steps`. If `timed`, it notes the attention.

    `banned`, (2, V), is added to the logits: one row for a text's first token and one for the rest.
    """

    def __init__(
        self,
        decoder: FrozenDecoder,
        audio: Sequence[Pooled],
        prompts: Sequence[Prompt],
        banned: Tensor,
        steps: int,
        timed: bool = False,
    ) -> None:
        self._decoder, self._audio, self._prompts = decoder, audio, prompts
        self._banned, self._steps, self._timed = banned, steps, timed
        # Prompts are padded on the left, so that all of them end together.
        self._width = max(sum(map(len, prompt)) for prompt in prompts)
        self._noted = min(self._width, max(len(p.known) for p in prompts) + 1 + _STEADYING_ROWS)

    def start(self, beam_size: int) -> tuple[Tensor, _State]:
        decoder, device, self._beam_size = self._decoder, self._banned.device, beam_size
        rows = [[*context, *start, *known] for context, start, known in self._prompts]
        tokens = upload([[0] * (self._width - len(row)) + row for row in rows], device)
        lengths, columns = (
            upload(list(map(len, rows)), device),
            torch.arange(self._width, device=device),
        )
        places, memory = columns - self._width + lengths[:, None], decoder.memory(self._audio)
        visible = (columns <= columns[:, None]) & (places >= 0)[:, None] | (
            columns == columns[:, None]
        )
        prompted = decoder(tokens, places.clamp(min=0), visible, memory)

        ends = [(-len(p.start) - len(p.known), -1 - len(p.known)) for p in self._prompts]
        items = torch.arange(len(rows), device=device)
        # (B, 2, D): the states at each prompt's first and last control token.
        self.start_hidden = prompted.hidden[items[:, None], upload(ends, device)]
        if self._timed:  # (slots, B, heads, T), of which a CPU keeps only the pages that it writes
            noted = prompted.attention[:, :, -self._noted :].permute(2, 0, 1, 3)
            self._attention = noted.new_empty(
                len(noted) + self._steps * beam_size, *noted.shape[1:]
            )
            self._attention[: len(noted)] = noted
        cache, ancestors = (
            list(prompted.cached.unbind(1)),
            (places >= 0).repeat_interleave(beam_size, 0),
        )
        state = _State(items[0] * 0, items, lengths, ancestors, cache, memory)
        banned = self._banned[upload([int(bool(prompt.known)) for prompt in self._prompts], device)]
        scores = self._scores(prompted.hidden[:, -1], banned).repeat_interleave(beam_size, 0)
        return scores, self._with_room(state, _ROOM_STEPS if items.is_cpu else self._steps)

    def advance(self, state: _State, rows: Tensor, tokens: Tensor) -> tuple[Tensor, _State]:
        if rows.is_cpu and self._width + state.step * self._beam_size >= state.ancestors.shape[1]:
            state = self._with_room(state, _ROOM_STEPS)
        step, shape = state.step.clamp(max=self._steps - 1), (len(state.items), self._beam_size)
        beams = torch.arange(self._beam_size, device=rows.device)
        slots, ancestors = step * self._beam_size + beams, state.ancestors[rows].view(*shape, -1)
        itself = (beams == beams[:, None]).expand(*shape, -1)
        last = self._decoder.config.max_target_positions - 1
        places = (state.prompt_lengths + step).clamp(max=last)[:, None]
        visible = torch.cat([ancestors, itself], 2)
        new = self._decoder(tokens.view(shape), places, visible, state.memory, state.cache)

        slots_in_cache = slots + self._width
        for cache, part in zip(state.cache, new.cached.unbind(1), strict=True):
            cache.index_copy_(2, slots_in_cache, part)
        ancestors = ancestors.index_copy_(2, slots_in_cache, itself).flatten(0, 1)
        if self._timed:
            noted = new.attention.permute(2, 0, 1, 3)
            self._attention[(slots + self._noted)[:, None], state.items] = noted
        scores = self._scores(new.hidden.flatten(0, 1), self._banned[1])
        return scores, state._replace(step=state.step + 1, ancestors=ancestors)

    def attention_rows(self, item: int, found: Hypothesis) -> list[int]:
        """Those of each known token and each of `found.scores`, and then a few from before."""
        prompt = self._prompts[item]
        first = self._noted - 1 - len(prompt.known)
        steps = (self._noted + at * self._beam_size + b for at, b in enumerate(found.beams[1:]))
        before = min(_STEADYING_ROWS, len(prompt.context) + len(prompt.start) - 1)
        return [*range(first, self._noted), *steps, *range(first - before, first)]

    def attention(self, items: slice, rows: Tensor, frames: int) -> Tensor:
        """`rows`, (B, L), of those items, as (B, L, heads, frames)."""
        own = self._attention[:, items, :, :frames]
        return own[rows, torch.arange(len(rows), device=rows.device)[:, None]]

    def _scores(self, hidden: Tensor, banned: Tensor) -> Tensor:
        return self._decoder.output(hidden).float().add_(banned).log_softmax(-1)

    def _with_room(self, state: _State, steps: int) -> _State:
        pad, slots = nn.functional.pad, steps * self._beam_size
        for index, part in enumerate(state.cache):  # in the list, so that one is held twice at most
            state.cache[index] = pad(part, (0, 0, 0, slots))
        return state._replace(ancestors=pad(state.ancestors, (0, slots)))
