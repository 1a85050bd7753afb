"""Hugging Face's Parquet, whose audio is a column of `bytes` and `path`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash

from data_tools import spans
from data_tools.listings import Listing, record_listing
from data_tools.tables import header_key
from speech.errors import SpeechError
from speech.files import atomic_path

_ROWS_AT_ONCE = 16


def parquet_listing(path: Path, audio_folder: Path) -> Listing:
    """Audio that is inside the file is copied to `audio_folder`, as it is."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise SpeechError(f"{path}: reading Parquet needs `pip install pyarrow`") from error

    def records() -> Iterator[tuple[str, dict[str, Any]]]:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            rows = (row for rows in file.iter_batches(_ROWS_AT_ONCE) for row in rows.to_pylist())
            for number, row in enumerate(rows, 1):
                name = f"{path.name}:{number}"
                yield f"{path}, row {number}", _unpacked(row, name, audio_folder)

    try:
        return record_listing(path, records())
    except (pyarrow.ArrowException, UnicodeError, OverflowError) as error:
        raise SpeechError(f"{path} cannot be read as Parquet: {error}") from error


def _unpacked(row: dict[str, Any], name: str, folder: Path) -> dict[str, Any]:
    inside = (row.get("audio"), *row.values())
    audio = next((cell for cell in inside if isinstance(cell, dict) and cell.get("bytes")), None)
    if not audio or not isinstance(content := audio["bytes"], bytes):
        return row
    # The name follows from the content, so nothing else is ever replaced.
    suffix = Path(str(audio.get("path"))).suffix.lower()
    known = suffix in (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a")
    path = folder.absolute() / (xxhash.xxh3_128_hexdigest(content) + suffix * known)
    if not path.is_file() or path.stat().st_size != len(content):
        with atomic_path(path) as partial:
            partial.write_bytes(content)
    # Any times and channel say where the clip was cut from.
    elsewhere = {"channel", "channel_id", "audio_channel"}.union(*spans.HEADERS.values())
    kept = {key: cell for key, cell in row.items() if header_key(key) not in elsewhere}
    return kept | {"audio_filepath": str(path), "id": name}
