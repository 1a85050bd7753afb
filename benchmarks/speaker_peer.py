"""Diarise files with senko, writing one RTTM file each. Run it in an environment that has senko."""

import argparse
import os
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="mono, at 16 kHz")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--output-dir", type=Path, required=True)
    args = parser.parse_args()

    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    import senko
    import soundfile

    diarizer = senko.Diarizer(device="cpu", warmup=False)
    diarizer.logical_cores = args.threads  # which it gives to torch after each file's VAD
    args.output_dir.mkdir(parents=True, exist_ok=True)
    for path in args.files:
        with tempfile.NamedTemporaryFile(suffix=".wav") as wave:  # the only kind that it reads
            soundfile.write(wave.name, *soundfile.read(path, dtype="int16"))
            result = diarizer.diarize(wave.name)
        # Its merged segments drop short replies, and bridge pauses of up to four seconds.
        lines = (
            f"SPEAKER {path.stem} 1 {s['start']:.3f} {s['end'] - s['start']:.3f} <NA> <NA> "
            f"{s['speaker']} <NA> <NA>\n"
            for s in (result["raw_segments"] if result else ())
        )
        (args.output_dir / f"{path.stem}.rttm").write_text("".join(lines))


if __name__ == "__main__":
    main()
