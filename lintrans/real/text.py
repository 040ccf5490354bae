"""Read a text file however it was saved, and cut text into word-level tokens."""

import json
import os
import re
import unicodedata
from pathlib import Path

_CONTAINERS = {b"%PDF-": "a PDF", b"PK\x03\x04": "a zip or Word file", b"\x1f\x8b": "a gzip file"}
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # in text saved from a terminal
_TYPOGRAPHY = {"‘": "'", "’": "'", "“": '"', "”": '"', "\u200b": " "}
_JOINERS = "\u200c\u200d"  # part of the spelling in Persian and Indic scripts
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # kana and Han


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """The text of a file, with Unix line ends and no byte-order mark.

    UTF-8, UTF-16 and UTF-32 are recognised by their first bytes. Older encodings cannot be told
    apart, so they must be named, as in ``encoding="cp1252"``. An empty, binary or undecodable
    file raises a ValueError that gives the cause.
    """
    data = Path(path).expanduser().read_bytes()
    for signature, kind in _CONTAINERS.items():
        if data.startswith(signature):
            raise ValueError(f"path: {path} is {kind}, not plain text; save it as UTF-8 text")
    encoding = encoding or json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ValueError(f"encoding: {encoding!r} is not a known text encoding") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ValueError(
            f"path: {path} cannot be decoded as {encoding} (byte {data[error.start]:#04x} on line "
            f"{line}); save it as UTF-8, or name its encoding, such as encoding='cp1252' "
            "or 'utf-16-le'"
        ) from None
    if "\0" in text:
        raise ValueError(
            f"path: {path} holds binary data, not {encoding} text; if it is UTF-16 without a "
            "byte-order mark, name its encoding, such as encoding='utf-16-le'"
        )
    text = re.sub(r"\r+\n?", "\n", text.replace("\ufeff", ""))
    if not text.strip():
        raise ValueError(f"path: {path} is empty")
    return text


def tokenize(text: str) -> list[str]:
    """Lower-case words and single punctuation marks, in order.

    Accents and non-Latin scripts are kept, in composed form. Curly quotes count as straight ones,
    an apostrophe inside a word stays in it, and each Chinese or Japanese character is one token.
    """
    if not isinstance(text, str):
        raise TypeError(
            f"text must be a string, not {type(text).__name__}; for a file, use read_text(path)"
        )
    invisible = {
        char: ""
        for char in set(text)
        if unicodedata.category(char) in ("Cf", "Cc") and not (char.isspace() or char in _JOINERS)
    }
    text = _COLOUR_CODE.sub("", text).translate(str.maketrans(invisible | _TYPOGRAPHY))
    text = unicodedata.normalize("NFC", text.lower())
    # \w leaves out combining marks, and would cut a Hindi word at every vowel sign.
    marks = "".join(sorted(char for char in set(text) if unicodedata.category(char)[0] == "M"))
    letter = rf"(?:[^\W{_UNSPACED}]|[{marks}{_JOINERS}])"
    return re.findall(rf"{letter}+(?:'{letter}+)*|\S", text)
