import codecs
import gzip
import unicodedata

import pytest

from lintrans import real

TEXT = "Naïve café, isn’t it?\nПривет мир.\nनमस्ते दुनिया 你好\n"
TOKENS = [
    *["naïve", "café", ",", "isn't", "it", "?", "привет", "мир", "."],
    *["नमस्ते", "दुनिया", "你", "好"],
]
SAVED = {
    "utf-8": TEXT.encode(),
    "utf-8 with a mark": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf-16-le with a mark": codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"),
    "utf-16-be with a mark": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-16-le": TEXT.encode("utf-16-le"),
    "utf-16-be": TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "text.txt"


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_text(path, form):
    path.write_bytes(SAVED[form])
    assert real.read_text(path) == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["hi there", "word " * 50_000 + "café"], ids=len)
def test_an_unmarked_file_may_be_short_or_long(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    assert real.read_text(path) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["Привет мир, как дела.\n", "你好，世界。\n"])
def test_unmarked_utf_16_in_another_script_must_be_named(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    with pytest.raises(ValueError, match=r"name its encoding.*utf-16"):
        real.read_text(path)
    assert real.read_text(path, encoding) == text


def test_stray_control_codes_do_not_make_text_binary(path):
    path.write_text("A li\x0egature\x03 from a PDF\f", "utf-8")
    assert real.tokenize(real.read_text(path)) == ["a", "ligature", "from", "a", "pdf"]


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.upper(),
        f"\x1b[1;32m{TEXT}\x1b[0m",
        unicodedata.normalize("NFD", TEXT),
        TEXT.replace("’", "'"),
        TEXT.replace(" ", "\u00a0"),
        "\ufeff" + TEXT.replace("caf", "ca\u00adf") + "\x1a",
    ],
)
def test_every_way_of_typing_gives_the_same_tokens(text):
    assert real.tokenize(text) == TOKENS


def test_quotation_marks_are_not_part_of_a_word():
    assert real.tokenize("‘go’ “on”") == ["'", "go", "'", '"', "on", '"']


def test_an_old_encoding_is_refused_until_it_is_named(path):
    path.write_bytes("one\ncafé".encode("cp1252"))
    with pytest.raises(ValueError, match=r"byte 0xe9 on line 2.*encoding='cp1252'"):
        real.read_text(path)
    assert real.read_text(path, encoding="cp1252") == "one\ncafé"
    with pytest.raises(ValueError, match="encoding: 'cp9999'"):
        real.read_text(path, encoding="cp9999")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (codecs.BOM_UTF8 + b" \r\n", "is empty"),
        (b"RIFF" + bytes(40), "binary data"),
        (b"one\x00two", "binary data"),
        (gzip.compress(b"words", mtime=0), "gzip"),
        (b"%PDF-1.7 words", "PDF"),
        ("words".encode("utf-16")[:-1], "cannot be decoded as utf-16"),
    ],
)
def test_an_unusable_file_gets_its_cause(path, data, cause):
    path.write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        real.read_text(path)


def test_a_path_is_not_mistaken_for_text(path):
    with pytest.raises(TypeError, match="read_text"):
        real.tokenize(path)
