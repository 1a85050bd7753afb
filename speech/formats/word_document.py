"""A transcript for Word, in which each passage says its language to the spelling checker."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from typing import Any

from speech.formats.documents import paragraphs
from speech.formats.lines import is_right_to_left
from speech.formats.segments import Segment
from speech.formats.writers import one_line

# Word has a second language for the first of these scripts, and a third for the "complex" ones.
_EAST_ASIAN = ("Hans", "Hant", "Jpan", "Kore")
_SIMPLE = ("Latn", "Cyrl", "Grek", "Armn", "Geor", "Ethi")


def word_document(segments: Iterable[Segment], title: str) -> bytes:
    import docx
    from docx.oxml.parser import OxmlElement

    document, found, lengths = docx.Document(), list(paragraphs(segments)), Counter[str | None]()
    for paragraph in found:
        for language, text in paragraph.runs:
            lengths[language] += len(text)
    usual = max(lengths, key=lengths.__getitem__, default=None)
    properties = document.core_properties
    properties.title, properties.author, properties.comments = _legal(one_line(title))[:255], "", ""
    if tags := _language_tags(usual):
        properties.language = tags["val"]
        (default,) = document.styles.element.xpath("w:docDefaults//w:lang")
        _set_language(default, tags)
    for paragraph in found:
        written, leftwards = document.add_paragraph(), is_right_to_left(paragraph.text)
        if paragraph.speaker:
            written.add_run(f"{_legal(paragraph.speaker)} ").bold = True
        written.add_run(f"{paragraph.clock} ").font.color.rgb = docx.shared.RGBColor(110, 110, 110)
        for language, text in paragraph.runs:
            said = written.add_run(_legal(text))
            if is_right_to_left(text):
                said.font.rtl = True
            if tags := _language_tags(language):
                said._r.get_or_add_rPr().append(_set_language(OxmlElement("w:lang"), tags))
        if leftwards:
            written._p.get_or_add_pPr().append(OxmlElement("w:bidi"))
    content = io.BytesIO()
    document.save(content)
    return _undated(content)


def _legal(text: str) -> str:
    return re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", text)  # XML cannot hold these


def _language_tags(language: str | None) -> dict[str, str]:
    """Word's dictionaries are by region, so a language gets its likeliest one."""
    import langcodes

    if not language or language == "und" or not langcodes.tag_is_valid(language):
        return {}
    full = langcodes.get(language).maximize()
    tag = f"{full.language}-{full.territory}"
    kind = "val" if full.script in _SIMPLE else "eastAsia" if full.script in _EAST_ASIAN else "bidi"
    return {"val": tag, kind: tag}


def _set_language(element: Any, tags: dict[str, str]) -> Any:
    from docx.oxml.ns import qn

    for kind, tag in tags.items():
        element.set(qn(f"w:{kind}"), tag)
    return element


def _undated(content: io.BytesIO) -> bytes:
    """An archive has the time of writing, and the same transcript should give the same bytes."""
    result = io.BytesIO()
    with zipfile.ZipFile(content) as dated, zipfile.ZipFile(result, "w") as archive:
        for name in dated.namelist():
            archive.writestr(zipfile.ZipInfo(name), dated.read(name), zipfile.ZIP_DEFLATED)
    return result.getvalue()
