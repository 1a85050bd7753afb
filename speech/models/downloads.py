"""Getting a model's files from Hugging Face, or from the cache that its clients share."""

import contextlib
import errno
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from speech.errors import SpeechError
from speech.notices import Notice

REFERENCE = re.compile(
    r"(\w[\w.-]*/[\w.-]+)(?:@(\w[\w.-]*(?:/\w[\w.-]*)*))?"
)  # owner/name@revision
# The revisions that were measured. A publisher may change what `main` holds.
_PINNED = {
    "ibm-granite/granite-speech-5.0-470m-turboctc": "b8e0718e5b6d70b2e079add8a07c7689c95b89f1",
    "nvidia/parakeet-tdt-0.6b-v3": "541d1f99c6b0c3cd0b11a95167540bb8edefd82b",
    "onnx-community/pyannote-segmentation-3.0": "733a93b6473d019a773298e08cefa686894b1854",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
}
_TIMEOUT_S = 10  # for the first answer, since a firewall may give none
_NOT_FOUND = 404

Chooser = Callable[[Sequence[str]], Sequence[str]]  # a repository's files to those that are needed


class DownloadError(SpeechError):
    def __init__(self, reference: str, cause: str) -> None:
        super().__init__(reference, cause)
        self.reference, self.cause = reference, cause

    def __str__(self) -> str:
        return f"cannot download {self.reference}, and it is not cached: {self.cause}"


def snapshot(reference: str, choose: Chooser, is_complete: Callable[[Path], bool]) -> Path:
    """The folder of "owner/name" or "owner/name@revision". Only a missing one needs the network.

    A pinned revision that cannot be had gives way to `main`. One that the user named never does.
    """
    repository, _, named = reference.partition("@")
    wanted = named or _PINNED.get(repository, "main")
    if (folder := _cached(repository, wanted)) and is_complete(folder):
        return folder
    try:
        with _explaining(reference):
            return _download(repository, wanted, choose, or_main=not named)
    except DownloadError:
        if not named and (folder := _cached(repository, "main")) and is_complete(folder):
            return folder
        raise


def origin(folder: Path) -> tuple[str, str] | None:
    """The repository and commit of a folder in the cache."""
    kind, _, name = folder.parent.parent.name.partition("--")
    if (kind, folder.parent.name) == ("models", "snapshots"):
        return name.replace("--", "/"), folder.name
    return None


def _cached(repository: str, revision: str) -> Path | None:
    # The hub's own look-up would import its HTTP client, for 0.15 s and 15 MB at every start.
    import huggingface_hub.constants

    root = Path(huggingface_hub.constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    if (branch := root / "refs" / revision).is_file():
        revision = branch.read_text().strip()
    folder = root / "snapshots" / revision
    return folder if folder.is_dir() else None


def _download(repository: str, revision: str, choose: Chooser, *, or_main: bool) -> Path:
    import huggingface_hub as hub

    try:
        listing = hub.HfApi().model_info(repository, revision=revision, timeout=_TIMEOUT_S)
    except hub.errors.HfHubHTTPError as error:
        if or_main and revision != "main" and error.response.status_code == _NOT_FOUND:
            return _download(repository, "main", choose, or_main=False)
        raise
    names = choose([file.rfilename for file in listing.siblings or ()])
    if not names:
        raise SpeechError(f"{repository} has no model in a format that can be read")
    urls = (hub.hf_hub_url(repository, name, revision=revision) for name in names)
    size_mb = sum(hub.get_hf_file_metadata(url).size or 0 for url in urls) / 1e6
    what = f"{repository} ({size_mb:,.0f} MB)"
    Notice("download", f"downloading {what} from Hugging Face; this happens once").log()
    # One file at a time and on this thread, where Ctrl-C stops it. The library's pool would go on.
    paths = [Path(hub.hf_hub_download(repository, name, revision=revision)) for name in names]
    return paths[0].parents[names[0].count("/")]


@contextlib.contextmanager
def _explaining(reference: str) -> Iterator[None]:
    try:
        yield
    except SpeechError:
        raise
    except Exception as error:  # the hub's errors share no base with its HTTP client's
        raise DownloadError(reference, _cause(error)) from error


def _cause(error: Exception) -> str:
    from huggingface_hub import constants, errors

    if isinstance(error, errors.GatedRepoError):
        return "it is gated; accept its terms on its page, and then log in with `hf auth login`"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "there is no such repository, or it is private and needs `hf auth login`"
    if isinstance(error, errors.RevisionNotFoundError):
        return "it has no such revision"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk is full at {constants.HF_HUB_CACHE}; HF_HOME names another place"
    return str(error).strip().partition("\n")[0] or type(error).__name__
