"""Find and verify the data sets. Nothing is downloaded, and nothing ships with the package."""

import gzip
import hashlib
import os
import shutil
import subprocess
import zlib
from pathlib import Path

import numpy as np

from lintrans.real.text import read_text

_KING_JAMES_COMMAND = ["bible", "-f", "gen1:1-rev22:21"]
_KING_JAMES_SHA256 = "3a44b3aaca34699d72e7a4456a092b43176750402abc7af16525592b3dad45ff"
_FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")
# Sums are of the unpacked bytes, because Debian compresses the files anew.
_FASHION_SHA256 = {
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
}


def python_docs() -> str:
    """The Python Software Foundation's language reference, as shipped for ``help()``.

    It needs no download, and differs a little between Python versions. Its topics overlap, so
    each paragraph is kept once.
    """
    from pydoc_data.topics import topics

    paragraphs = (part.strip() for topic in topics.values() for part in topic.split("\n\n"))
    return "\n\n".join(dict.fromkeys(paragraphs))


def king_james() -> str:
    """The King James Bible (1611), one verse a line, from Debian's ``bible-kjv``.

    Reads ``kjv.txt`` in the folder ``$LINTRANS_DATA`` if it is there, and otherwise runs the
    package's ``bible`` program. The words must match the checksum of the book's copy.
    """
    if path := _find(["kjv.txt"], _user_folders()):
        source, listing = str(path), read_text(path)
    elif shutil.which(_KING_JAMES_COMMAND[0]):
        source = f"the output of `{' '.join(_KING_JAMES_COMMAND)}`"
        listing = subprocess.run(
            _KING_JAMES_COMMAND, capture_output=True, stdin=subprocess.DEVNULL, check=False
        ).stdout.decode(errors="replace")
    else:
        raise _missing("The King James text", "bible-kjv", "kjv.txt")
    text = "\n".join(line.partition(" ")[2] for line in listing.splitlines())  # drop "Ge1:1"
    _verify(source, " ".join(text.split()).encode(), _KING_JAMES_SHA256)
    return text


def fashion_mnist() -> tuple[np.ndarray, np.ndarray]:
    """The 60,000 training images of Fashion-MNIST, shaped (60000, 28, 28), and their labels.

    By Xiao, Rasul and Vollgraf (arXiv 1708.07747); copyright Zalando SE, MIT licence. Reads the
    folder ``$LINTRANS_DATA``, or else Debian's ``dataset-fashion-mnist``, and verifies checksums.
    """
    images, labels = (_fashion_file(name) for name in _FASHION_SHA256)
    return images[16:].reshape(-1, 28, 28), labels[8:]  # past the IDX headers


def _fashion_file(name: str) -> np.ndarray:
    path = _find([f"{name}.gz", name], [*_user_folders(), _FASHION_FOLDER])
    if path is None:
        raise _missing("Fashion-MNIST", "dataset-fashion-mnist", f"{name}.gz")
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (EOFError, OSError, zlib.error) as error:
            raise ValueError(f"{path} is damaged ({error}); fetch it again") from None
    _verify(str(path), data, _FASHION_SHA256[name])
    return np.frombuffer(data, np.uint8).copy()


def _user_folders() -> list[Path]:
    folder = os.environ.get("LINTRANS_DATA")
    return [Path(folder).expanduser()] if folder else []


def _find(names: list[str], folders: list[Path]) -> Path | None:
    paths = (folder / name for folder in folders for name in names)
    return next((path for path in paths if path.is_file()), None)


def _missing(what: str, package: str, file: str) -> FileNotFoundError:
    return FileNotFoundError(
        f"{what} was not found. On Debian or Ubuntu, run `sudo apt-get install {package}`. "
        f"Elsewhere, put {file} in a folder and set LINTRANS_DATA to that folder; the book's "
        "page 'Data' says where to get it."
    )


def _verify(source: str, data: bytes, expected: str) -> None:
    found = hashlib.sha256(data).hexdigest()
    if found != expected:
        raise ValueError(
            f"{source} is not the data that the book used: its SHA-256 checksum begins "
            f"{found[:12]}, not {expected[:12]}"
        )
