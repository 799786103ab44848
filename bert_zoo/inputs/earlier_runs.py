"""Tells which flag resumes a run that was begun when its file was read in another way.

A run resumes only on the rows that it began with. Earlier releases chose between columns without asking, and took
every label and a numbered header as they stood. Each of those readings can still be had with a flag.
"""

from bert_zoo.console import log
from bert_zoo.fileio.ledger import RUN
from bert_zoo.fileio.paths import locate
from bert_zoo.settings.commands import FileSettings

# Earlier releases knew two legacy encodings. They took Latin code pages for cp1252, and others for gb18030.
_LATIN_CODE_PAGES = ("cp1250", "cp1252", "cp1254", "cp1257", "iso8859-2")


def resume_hint(settings: FileSettings, flag: str) -> str:
    """A sentence to end a message with, if the command is about to resume a run. Otherwise the empty string."""
    output = getattr(settings, "output", None)
    if not output or getattr(settings, "overwrite", False) or not (locate(output) / RUN).is_file():
        return ""
    return f" If an earlier release began the run in {output}, {flag} resumes it."


def mention(settings: FileSettings, change: str, flag: str) -> None:
    """Logs a change in how a file is read, but only if the command is about to resume a run."""
    if hint := resume_hint(settings, flag):
        log.info("%s%s", change, hint)


def mention_encoding(settings: FileSettings, name: str, encoding: str | None) -> None:
    if settings.encoding or encoding is None or encoding.startswith(("utf", "ascii")):
        return
    earlier = "cp1252" if encoding in _LATIN_CODE_PAGES else "gb18030"
    if encoding != earlier:
        mention(settings, f"{name} is read as {encoding}.", f"--encoding={earlier}")
