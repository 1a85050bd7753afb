"""LiveKit's and Pipecat's own OpenAI clients against a running server, by HTTP and in realtime.

Run it as a file, with a Python that has `livekit-plugins-openai` and `pipecat-ai[openai]`. Each
client speaks two sentences, and it fails unless each comes back as one final transcript.
"""

import argparse
import asyncio
import difflib
import json
import sys
from pathlib import Path
from typing import Any

import av
from livekit import rtc
from livekit.agents import stt, utils
from livekit.plugins.openai import STT
from loguru import logger
from pipecat.frames import frames
from pipecat.services.openai.stt import OpenAIRealtimeSTTService, OpenAISTTService
from pipecat.tests.utils import SleepFrame, run_test

DATA = Path(__file__).parent.parent / "tests" / "data"
NAMES, RATE, FRAME_S = ("river", "train"), 16_000, 0.02
PROMPT = "A call with Siobhan."


def pieces(name: str, silence_s: float) -> list[bytes]:
    resampler = av.AudioResampler("s16", "mono", RATE)
    with av.open(DATA / f"{name}.ogg") as file:
        parts = (part for frame in file.decode(audio=0) for part in resampler.resample(frame))
        audio = b"".join(part.to_ndarray().tobytes() for part in parts)
    audio, size = audio + bytes(2 * round(silence_s * RATE)), 2 * round(FRAME_S * RATE)
    return [audio[at : at + size] for at in range(0, len(audio), size)]


def livekit_frame(piece: bytes) -> Any:
    return rtc.AudioFrame(piece, RATE, 1, len(piece) // 2)


async def livekit_http(url: str, **settings: Any) -> list[str]:
    client = STT(base_url=url, api_key="-", **settings)
    audio = ([livekit_frame(piece) for piece in pieces(name, 0.5)] for name in NAMES)
    return [(await client.recognize(each)).alternatives[0].text for each in audio]


async def livekit_realtime(url: str, muted_s: float, wait_s: float, **settings: Any) -> list[str]:
    client, texts = STT(base_url=url, api_key="-", use_realtime=True, **settings), []
    async with utils.http_context.open(), client, client.stream() as stream:

        async def speak() -> None:
            for name in NAMES:
                await asyncio.sleep(0 if name == NAMES[0] else muted_s)
                for piece in pieces(name, wait_s):
                    stream.push_frame(livekit_frame(piece))
                    await asyncio.sleep(FRAME_S)

        async def listen() -> None:
            async for event in stream:
                if event.type == stt.SpeechEventType.FINAL_TRANSCRIPT:
                    assert event.alternatives[0].language == "en"
                    texts.append(event.alternatives[0].text)

        async with asyncio.TaskGroup() as group:
            listening = group.create_task(listen())
            await speak()
            listening.cancel()
    return texts


async def pipecat(service: Any, muted_s: float, wait_s: float) -> list[str]:
    def spoken(some: list[bytes]) -> list[Any]:
        pairs = ((frames.InputAudioRawFrame(it, RATE, 1), SleepFrame(FRAME_S)) for it in some)
        return [frame for pair in pairs for frame in pair]

    script: list[Any] = []
    for name in NAMES:
        script += [SleepFrame(muted_s if script else 0), frames.VADUserStartedSpeakingFrame()]
        script += [*spoken(pieces(name, 0.2)), frames.VADUserStoppedSpeakingFrame()]
        script += spoken([bytes(2 * round(FRAME_S * RATE))] * round(wait_s / FRAME_S))
    down, up = await run_test(service, frames_to_send=script, start_timeout=60)
    errors = [frame.error for frame in up if isinstance(frame, frames.ErrorFrame)]
    return [frame.text for frame in down if isinstance(frame, frames.TranscriptionFrame)] + errors


async def run(port: int, muted_s: float, wait_s: float) -> bool:
    url, pauses = f"http://127.0.0.1:{port}/v1", (muted_s, wait_s)
    http = {"base_url": url, "api_key": "-", "include_prob_metrics": True}
    live = {"base_url": f"ws://127.0.0.1:{port}/v1/realtime", "api_key": "-"}
    prompted = OpenAIRealtimeSTTService.Settings(model="gpt-4o-transcribe", prompt=PROMPT)
    runs = {
        "LiveKit, HTTP": livekit_http(url, prompt=PROMPT),
        "LiveKit, HTTP, whisper-1": livekit_http(url, model="whisper-1", detect_language=True),
        "LiveKit, realtime": livekit_realtime(url, *pauses, prompt=PROMPT, detect_language=True),
        "LiveKit, realtime, own VAD": livekit_realtime(
            url, *pauses, model="gpt-live-transcribe", keywords=["Siobhan"]
        ),
        "Pipecat, HTTP": pipecat(OpenAISTTService(**http), *pauses),
        "Pipecat, realtime": pipecat(OpenAIRealtimeSTTService(**live), *pauses),
        "Pipecat, realtime, server's VAD": pipecat(
            OpenAIRealtimeSTTService(**live, turn_detection=None, settings=prompted), *pauses
        ),
    }
    said, all_right = json.loads((DATA / "texts.json").read_text()), True
    for name, texts in zip(runs, await asyncio.gather(*runs.values()), strict=True):
        pairs = zip(texts, map(said.get, NAMES), strict=False)
        alike = [difflib.SequenceMatcher(None, *pair).ratio() > 0.9 for pair in pairs]
        all_right &= (is_right := len(texts) == len(NAMES) and all(alike))
        print(f"{name}: {'right' if is_right else 'WRONG'}", texts)
    return all_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--port", type=int, default=8000, help="of a server on this machine")
    add("--muted", type=float, default=130, help="seconds with nothing sent, between the sentences")
    add("--wait", type=float, default=3, help="seconds of silence after each, for its text")
    args = parser.parse_args()
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    sys.exit(not asyncio.run(run(args.port, args.muted, args.wait)))


if __name__ == "__main__":
    main()
