"""SciTLDR (Cachola et al., 2020): papers' abstracts, with summaries of one sentence."""

from data_tools.corpus import Pairs, Request, find, find_one, keep_safe
from data_tools.download import Archive
from speech.data.pairs import Pair, targets_in
from speech.text.json_lines import read_rows, string_in

_SITE = "https://raw.githubusercontent.com/allenai/scitldr/5ccad9c00a60ad75c9e04abf7f27d0f53f983b20"
_SHA256 = {
    "train": "b222771d387be585cfdf5ae957b36757138415a352e0a3e3b23f73f87c3b1119",
    "dev": "3191fa98ccc09521332b7a1cd63b1930be4e8df125a235ccd31e40329709525e",
    "test": "fb42dd6cd4f4a1928ae8a01a189456fbfe994a07e938bd49f68653933f6503c9",
}
FILES = [
    Archive(f"{_SITE}/SciTLDR-Data/SciTLDR-A/{split}.jsonl", f"sha256:{digest}")
    for split, digest in _SHA256.items()
]


def read(request: Request) -> Pairs:
    folders = request.folders(FILES)
    folders = find(folders, "SciTLDR-A") or folders
    return {
        split: [
            Pair(
                string_in(row, "paper_id", place),
                " ".join(targets_in(row, "source", place)),
                targets_in(row, "target", place),
            )
            for place, row in read_rows(keep_safe(request, find_one(folders, f"{split}.jsonl")))
        ]
        for split in _SHA256
    }
