import soundfile

from tests.sounds import RATE, tone


def write(folder, files):
    """Text for a string, and a tone of that many seconds for a number."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, int):
            soundfile.write(path, tone(content), RATE, format="flac" if ".flac" in name else "wav")
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def every(corpus):
    return sorted((u for part in corpus.values() for u in part), key=lambda u: u.id)
