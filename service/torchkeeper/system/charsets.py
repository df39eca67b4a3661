"""Text whose encoding nobody states, such as a saved log. chardet's models take 30 MB, so the service stays off it."""

import chardet

from torchkeeper.system import files

# What editors save, and the code pages in which Windows writes a program's redirected output.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_CODE_PAGES = ("cp1250", "cp1251", "cp1252", "gb18030", "big5", "cp932", "cp949")


def decode_unlabelled(raw: bytes) -> str:
    found = chardet.detect(raw, max_bytes=max(len(raw), 1), include_encodings=(*_UNICODE, *_CODE_PAGES))
    return files.decode_text(raw, found["encoding"] or "utf-8")  # it names none for what looks like binary data
