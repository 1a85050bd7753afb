"""Choosing one of a file's audio tracks."""

from dataclasses import dataclass

from av.audio.stream import AudioStream
from av.container import InputContainer

from speech.audio.conversion import check_limits
from speech.errors import AudioError
from speech.notices import Notice


@dataclass(frozen=True)
class Track:
    """The one with this `number`, from 1; or one tagged with `language`; or the file's default."""

    number: int | None = None
    language: str | None = None


ANY_TRACK = Track()


def audio_stream(container: InputContainer, track: Track = ANY_TRACK) -> AudioStream:
    if not (streams := container.streams.audio):
        raise AudioError("it has no audio track")
    if track.number and track.number > len(streams):
        raise AudioError(f"it has no audio track {track.number}, only {_listed(container)}")
    stream = streams[track.number - 1] if track.number else container.streams.best("audio")
    if not track.number and track.language and len(streams) > 1:
        tagged = [each for each in streams if _same_language(each.language, track.language)]
        stream = tagged[0] if tagged and stream not in tagged else stream
    if not isinstance(stream, AudioStream) or (codec := stream.codec_context) is None:
        raise AudioError("its audio is in a codec that cannot be decoded")
    if codec.sample_rate and codec.channels:
        check_limits(codec.sample_rate, codec.channels)
    return stream


def other_tracks(container: InputContainer, chosen: AudioStream) -> Notice | None:
    """A warning that there are some."""
    if len(streams := container.streams.audio) == 1:
        return None
    return Notice(
        "other_tracks",
        f"it has the audio tracks {_listed(container)}; track {streams.index(chosen) + 1} was "
        "read, and --track chooses another",
    )


def _listed(container: InputContainer) -> str:
    tags = (stream.language for stream in container.streams.audio)
    return ", ".join(
        f"{number}" if tag in (None, "und") else f"{number} ({tag})"
        for number, tag in enumerate(tags, 1)
    )


def _same_language(tag: str | None, language: str) -> bool:
    """Files use the three-letter codes of ISO 639-2, of which some languages have two."""
    import langcodes

    return bool(
        tag
        and langcodes.tag_is_valid(tag)
        and langcodes.tag_distance(language, tag.partition("-")[0]) < 10
    )
