"""The demo's own figure, which it may draw again, and which replaces no other file."""

import itertools
import zlib
from collections.abc import Mapping
from pathlib import Path

from iclbounds.cli._common import notify
from iclbounds.files.atomic import write_atomically
from iclbounds.paths.audit import Audit

NAME = "iclbounds-demo.png"

_MARGINS = {
    "left": 0.165,
    "right": 0.95,
    "top": 0.79,
    "bottom": 0.12,
    "wspace": 0.38,
    "hspace": 0.34,
}
_END = 12  # the bytes of a PNG's last chunk
_MOST_BYTES = 2**24


def _signature(image: bytes) -> bytes:
    """Return a PNG text chunk with the image's checksum, which an edited copy will not match."""
    chunk = b"tEXtSource\0iclbounds demo %08x" % zlib.crc32(image)
    return (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)


def _signed(image: bytes) -> bytes:
    return image[:-_END] + _signature(image) + image[-_END:]


def _is_free(file: Path) -> bool:
    """Return whether there is nothing by this name, or only a figure just as the demo drew it."""
    if not file.is_symlink() and not file.exists():
        return True
    try:
        if file.is_symlink() or not file.is_file() or file.stat().st_size > _MOST_BYTES:
            return False
        data = file.read_bytes()
    except OSError:
        return False
    return data == _signed(data[: -_END - len(_signature(b""))] + data[-_END:])


def free_name() -> str:
    """Return the usual name or, if another file has it, that name with a number."""
    numbered = (f"{Path(NAME).stem}-{n}.png" for n in itertools.count(2))
    return next(name for name in itertools.chain([NAME], numbered) if _is_free(Path(name)))


def save_figure(audits: Mapping[str, Audit], file: str, *, signed: bool) -> None:
    """Draw the audits. A later run will know a signed figure, which must be a PNG."""
    from iclbounds.plot.audits import plot_audit
    from iclbounds.plot.figures import check_figure_name, render

    figure = plot_audit(audits)
    # Working out the margins would be the slowest part of the command.
    figure.set_layout_engine(None)
    figure.subplots_adjust(**_MARGINS)
    image = render(figure, check_figure_name(file))
    write_atomically(file, _signed(image) if signed else image)
    notify(f"Figure saved to {file}")
