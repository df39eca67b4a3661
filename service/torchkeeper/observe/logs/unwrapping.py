"""Gives a text the line breaks that the program printed, after a console, a mailer or rich has moved them."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

_BOX = "\u2502\u2503\u2551"
_BOX_EDGE = re.compile(r"[\u2500-\u257f]{4}")
_BOXED_FRAME = re.compile(r"(.{1,600}?):(\d{1,6}) ?in ?([\w<>.]{1,100})")
_BOXED_CODE = re.compile(r"(?:[\u2771>] {0,6})?\d{1,6}(?: |$)|[\u2500-\u257f]|\.\.\.")
_FILE_AND_LINE = re.compile(r" {2,200}\w{1,60}\.py:\d{1,6}$")
_RICH_RECORD = re.compile(r"(?:\d{4}-\d\d-\d\d )?[\d:-]{0,15} {1,30}(?:INFO|WARNING|ERROR|DEBUG|CRITICAL) {1,8}")

_RUN_TOGETHER = re.compile(
    r"(?<=\S) {1,8}(?=File \"[^\"\n]{1,600}\", line \d|Traceback \(most|[*a-z_.]{0,80}[A-Z]\w{2,60}Error: "
    r"|During handling of the above|The above exception was)"
)
_LEAD = re.compile(r"\A[> ]{0,40}")
_STARTS_ANEW = re.compile(
    r"""$ | File(?:\ "|$) | Traceback\ \( | (?:[A-Za-z][\w.]{0,120})?(?:Error|Exception)(?::|$) | Cannot\ import\ [^n]
    | [A-Z][\w ()]{0,40}(?<!\ ):(?:\ |$) | pytorch\ version                 # a label
    | \d{4}-\d\d-\d\d | \[(?!WinError|Errno|MSC|GCC)[\w -]{1,30}\]          # a log's prefix
    | [*\#`|+=_~^-]{2} | [\#*-]\                                            # markup
    | [\w.-]{1,60}(?:==|\ {2,60})\d | [\d.]{3,6}\ seconds                   # a list of packages or nodes
    | (?:\([\w.-]{1,40}\)\ )?(?:PS\ )?[A-Z]:\\[^<>"]{0,200}> | (?:set|export)\ [A-Z]""",
    re.X,
)
_IS_WHOLE = re.compile(r"[|+=_~^`-]{2}$|[ +]\|$|-\+$|, line \d{1,6},? in <module>$|call last\):$")
_IS_CUT = re.compile(r"(?:File|,|, line|\d,? in| -[a-z]| pip| install| import|FAILED\):|[\]|] [a-z]\w{0,9})$")
_PROSE = re.compile(r"(?=[^/\\_=]*$).{133,}")  # the writer's own, which the console never saw
_NARROWEST = 50
_WIDEST = 200
_USUAL_WIDTHS = (60, 64, 70, 72, 76, 78, 79, 80, 90, 100, 110, 120, 132)


def _frames_of_box(cells: list[str]) -> Iterator[str]:
    """rich prints a path, its line and its function, folded to the box's width, and then numbered code."""
    heading = ""
    for cell in (*cells, ""):
        words = cell.strip()
        if re.fullmatch(r"in [\w<>]{1,100}:\d{1,6}", words):  # a frame with no file
            words = ""
        is_next_frame = _BOXED_FRAME.fullmatch(heading.strip()) and re.search(r"[\\/]|:\d", words)
        is_code = _BOXED_CODE.match(words) and (not heading or _BOXED_FRAME.fullmatch(heading.strip()))
        if not words or is_code or is_next_frame:
            if found := _BOXED_FRAME.fullmatch(heading.strip()):
                yield f'File "{found[1]}", line {found[2]}, in {found[3]}'
            heading = ""
        if words and not is_code:
            space = " " if cell.endswith("  ") else ""
            heading = (heading + words + space)[-800:]


def _out_of_panels(lines: list[str]) -> Iterator[str]:
    """A box with no title may hold a whole traceback."""
    is_inside = False
    for line in lines:
        edge = line.lstrip("> ")
        if is_inside and edge.startswith(tuple(_BOX)):
            yield edge[2:].rstrip(_BOX).rstrip()
        elif edge or not is_inside:
            is_inside = re.fullmatch("[\u256d\u250c]\u2500+[\u256e\u2510]", edge) is not None
            yield line


def _unboxed(lines: list[str]) -> Iterator[str]:
    cells: list[str] | None = None
    for line in lines:
        start = re.search(f"[{_BOX}]|^[> ]{{0,40}}\\|", line) if cells is not None else None
        if cells is not None and start:
            cells.append(re.sub(f"[{_BOX}|] ?$", "", line[start.end() :]))
        elif cells is not None and not line.strip(" >"):
            continue
        else:
            yield from _frames_of_box(cells or [])
            is_edge = _BOX_EDGE.search(line) or (line.strip(" >").startswith("+--") and (cells or "Traceback" in line))
            if is_edge and "Traceback" in line:
                cells = []
                yield "Traceback (most recent call last):"
            else:
                cells = None
                yield "" if is_edge else line
    yield from _frames_of_box(cells or [])


def _rich_records(lines: list[str]) -> Iterator[str]:
    """rich's log has a time and a level, then the message folded into its column, and at the right a file name."""
    record: list[str] = []
    column = 0
    for line in lines:
        indent = len(line) - len(line.lstrip(" "))
        if record and column - 1 <= indent <= column + 1 and not _STARTS_ANEW.match(line.strip()):
            record.append(line.strip())
            continue
        if record:
            yield " ".join(record)
        if start := _RICH_RECORD.match(line):
            level = "ERROR: " if re.search("ERROR|CRITICAL", start[0]) else ""
            column = start.end()
            record = [level + _FILE_AND_LINE.sub("", line[column:])]
        else:
            record = []
            yield line
    if record:
        yield " ".join(record)


def _apart(line: str) -> list[str]:
    """A traceback that a forum or JSON has put on one line."""
    if "\\n  File " in line:
        line = re.sub(r'\\([\\"n])', lambda found: found[1].replace("n", "\n"), line)
    elif re.search(r'call last\): {1,8}File "|", line \d{1,6}, in \S{0,100} .{0,2000}(?:File "|Error: )', line[:5000]):
        line = _RUN_TOGETHER.sub("\n", line)
    return line.split("\n")


def _body(line: str) -> str:
    return _LEAD.sub("", line, count=1)


def _shape(line: str) -> str:
    return re.sub(r"\d", "0", _body(line)[:8])


def _glue(line: str, following: str, width: int, is_chopped: bool) -> str | None:
    """What stood between two lines before a wrap to that width parted them. None if it did not."""
    rest = _body(following)
    if not _body(line) or _STARTS_ANEW.match(rest) or _IS_WHOLE.search(line[-40:]):
        return None
    if is_chopped:
        if len(line) not in (width - 1, width):
            return None
        return " " if len(line) < width or following.startswith(" ") else ""
    word = rest.partition(" ")[0]
    if len(line) + 1 + len(word) <= width or re.search(r", line \d{1,6}, in \w+$", line[-120:]):
        return None
    is_in_path = re.search(r"[\\/]", line.rpartition(" ")[2]) and not line.endswith(('"', ",", ")", ":"))
    is_long_word = len(line) == width and (is_in_path or len(line.rpartition(" ")[2] + word) > width)
    return "" if is_long_word or re.search(r"\w-$", line[-2:]) else " "


def _is_unfinished(line: str, following: str) -> bool:
    is_open = line.count('"') % 2 or line.count("(") > line.count(")") or _IS_CUT.search(line[-12:])
    return bool(is_open or (line.count(" ") > 3 and re.match(r"[a-z:'] ?['(a-z]", line[-1] + _body(following)[:1])))


def _rejoined(lines: list[str]) -> list[str]:
    """A console chops lines at its width, and a mailer breaks them between words."""
    printed = [line for line in lines if not _PROSE.fullmatch(line[:2000])]
    width = max((len(line) for line in printed if " " in _body(line)), default=0)
    if not _NARROWEST <= width <= _WIDEST:
        return lines
    prefix, count = Counter(map(_shape, lines)).most_common(1)[0]
    if count <= max(2, len(lines) / 5):
        prefix = ""  # too rare to be a log's, which only a line's beginning has
    cuts = [pair for pair in pairwise(lines) if _shape(pair[1]) != prefix]
    parted = [pair for pair in cuts if _glue(*pair, width, False) is not None]
    full = sum(len(line) == width and _glue(line, after, width, True) is not None for line, after in cuts)
    is_chopped = full > 2 * sum(len(line) < width - 1 and _is_unfinished(line, after) for line, after in parted)
    if is_chopped and (max(map(len, printed)) > width or (width not in _USUAL_WIDTHS and len(set(parted)) < 4)):
        is_chopped = False
    if not (is_chopped or any(_is_unfinished(*pair) for pair in parted)):
        return lines
    pieces = lines[:1]
    for line, following in pairwise(lines):
        glue = _glue(line, following, width, is_chopped) if _shape(following) != prefix else None
        pieces += ("\n", following) if glue is None else (glue, _body(following))
    return "".join(pieces).split("\n")


def _whole_frames(lines: list[str]) -> Iterator[str]:
    """Mends a path that was cut where nothing else shows a wrap."""
    skip = 0
    for index, line in enumerate(lines):
        if skip:
            skip -= 1
            continue
        if re.match(r'File(?: "[^"]{0,600}(?:",?(?: line)?)?)?$', _body(line)):
            for count in range(1, 4):
                whole = line + "".join(map(_body, lines[index + 1 : index + 1 + count]))
                if re.search(r'", ?line ?\d', whole):
                    line = whole
                    skip = count
                    break
        yield line


def as_printed(text: str) -> list[str]:
    lines = [line.rstrip() for line in text.split("\n")]
    for step in (_out_of_panels, _unboxed, _rich_records):
        lines = list(step(lines))
    return [piece for line in _whole_frames(_rejoined(lines)) for piece in _apart(line)]
