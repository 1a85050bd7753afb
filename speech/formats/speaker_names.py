"""Giving a finished transcript's speakers their names."""

import re
from collections.abc import Sequence
from dataclasses import replace

from speech.errors import SpeechError
from speech.formats.segments import speaker_label, turns_of
from speech.formats.transcript import Subtitled, Transcript


def with_names(transcript: Transcript, names: Sequence[str]) -> Transcript:
    """In order of appearance, or of channels. An empty name leaves that one as it is."""
    if not any(names):
        return transcript
    segments = transcript.segments
    labels = list(dict.fromkeys(filter(None, map(speaker_label, segments))))
    if segments and not labels:
        raise SpeechError("it has no speakers to name; transcribe it with --speakers auto")
    channels = {speaker_label(it) or "": it.channel for it in segments if it.channel}
    # Channels may have names already. Voices that were told apart by their sound have turns.
    by_channel = transcript.turns in ((), turns_of(segments)) and len(channels) == len(labels)
    places = {label: place for place, label in enumerate(labels, 1)}
    if by_channel and len(set(channels.values())) == len(labels):
        places = {label: channels[label] for label in labels}
    elif all(numbers := [re.fullmatch(r"Speaker (\d{1,3})", label) for label in labels]):
        places = {it[0]: int(it[1]) for it in numbers if it}  # an edit may have changed the order
    given = dict(enumerate(names, 1))
    new = {label: given.get(place) or label for label, place in places.items()}
    if len(set(new.values())) < len(new):
        raise SpeechError("two speakers cannot have the same name")
    transcript = replace(
        transcript,
        segments=tuple(replace(it, speaker=new.get(speaker_label(it) or "")) for it in segments),
        turns=tuple(replace(t, speaker=new.get(t.speaker, t.speaker)) for t in transcript.turns),
    )
    if isinstance(transcript, Subtitled):
        changed = {old: name for old, name in new.items() if old != name}
        return replace(transcript, subtitles=transcript.subtitles.renamed(changed))
    return transcript
