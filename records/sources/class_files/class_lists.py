"""Class lists and colour tables, in the forms that labelling tools and people write them."""

import re
from collections import Counter

from ...errors import ShardsmithError
from ...targets.classes import MAX_ID, Classes, Color
from ..files.delimited import plain, read_rows, separator_of
from ..files.file import MEBIBYTE, File
from ..files.tree import Tree
from .entries import GAP, Entry, color_of, from_document, spell_out_hex

_NAME_COLUMNS = "name names classname classnames labelname class classes label labels category"
_NAME_COLUMNS += " categories categoryname classlist"
_ID_COLUMNS = "id classid labelid categoryid index idx classindex classidx pixelvalue value trainid"
_COLOR_COLUMNS = [("r", "g", "b"), ("red", "green", "blue"), ("rgb",), ("color",), ("colour",)]
_COLOR_COLUMNS += [("hex",), ("colorrgb",), ("rgbvalues",)]
_LINE = re.compile(rf"{GAP}*((?:-?\d+{GAP}+){{0,4}})(.*?)((?:{GAP}+-?\d+){{0,4}}){GAP}*")
_MAX_LINE = 1000


def read_class_list(tree: Tree, file: File) -> Classes:
    """As `parse_class_list`, for a file of the source."""
    return parse_class_list(tree.text(file, 4 * MEBIBYTE), file.path)


def parse_class_list(text: str, path: str) -> Classes:
    """The names, ids and any colours in the text of a class file, whose `path` tells its kind.

    Ids stay as they are written. Raises `ShardsmithError`, naming `path` and where it can the line,
    if the text is no class list or gives a name, an id or a colour twice.
    """
    extension, ids = path.rpartition(".")[2].lower(), dict[int, int]()
    if extension in ("json", "yaml", "yml", "pbtxt"):
        entries, ids = from_document(text, path, extension)
    elif any(len(line) > _MAX_LINE for line in text.splitlines()):
        raise ShardsmithError(f"{path} has a line over {_MAX_LINE} characters. Split it.")
    else:
        entries = _from_columns(text, path)
    # labelme puts this name first, for the id -1.
    entries = [e for e in entries if e.name != "__ignore__" and (e.id is None or e.id >= 0)]
    if not entries:
        raise ShardsmithError(f"{path} names no classes. Write one name a line.")
    by_id: dict[int, str] = {}
    colors: dict[Color, int] = {}
    for position, (name, given_id, color, _) in enumerate(entries):
        number = position if given_id is None else given_id
        if number > MAX_ID:
            raise ShardsmithError(f"{path}: the id of {name!r} is over {MAX_ID}. Renumber it.")
        name = name or str(number)
        if by_id.setdefault(number, name) != name and number != 255:
            raise ShardsmithError(
                f"{path}: {by_id[number]!r} and {name!r} share the id {number}. Give it one name."
            )
        if color is None:
            continue
        if len(color) != 3 or not all(0 <= level <= 255 for level in color):
            raise ShardsmithError(f"{path}: {name!r} needs a colour of three numbers, 0 to 255.")
        if colors.setdefault((color[0], color[1], color[2]), number) != number:
            raise ShardsmithError(f"{path}: two classes have the colour {color}. Change one.")
    if repeated := [name for name, count in Counter(by_id.values()).items() if count > 1]:
        raise ShardsmithError(f"{path} lists {repeated[0]!r} twice. Remove or rename one.")
    return Classes(by_id, path, colors, is_bare=entries[0].is_top_line, id_of_value=ids)


def title_question(path: str, first: str) -> ShardsmithError:
    """The error for a list whose `first` line may be a title."""
    return ShardsmithError(
        f"{path}: is {first!r} a title or the first class? Put # before a title; above a first "
        "class, add a line that says: name"
    )


def _from_columns(text: str, path: str) -> list[Entry]:
    """The entries of a table whose header names its columns, or else those of the text's lines."""
    first_lines = "\n".join(text.replace('"', "").splitlines()[:12])
    for top in read_rows(first_lines, path):
        header = [plain(cell) for cell in top.cells]
        name = next((header.index(n) for n in _NAME_COLUMNS.split() if n in header), None)
        number = next((header.index(n) for n in _ID_COLUMNS.split() if n in header), None)
        color = next(([*map(header.index, c)] for c in _COLOR_COLUMNS if {*c} <= {*header}), [])
        if (name is not None) + (number is not None) + bool(color) >= 2:
            break
    else:
        return _from_lines(text, path)
    entries = []
    for line, cells in (row for row in read_rows(text, path) if row.line > top.line):
        try:
            # An unquoted "r,g,b" in the last column spills into further cells.
            levels = cells[color[0] :] if color == [len(header) - 1] else [cells[i] for i in color]
            given_id = None if number is None else int(cells[number].removesuffix(".0"))
            rgb = color_of(" ".join(x.removesuffix(".0") for x in levels)) if color else None
            entries.append(Entry("" if name is None else cells[name], given_id, rgb))
        except (ValueError, IndexError) as error:
            raise ShardsmithError(
                f"{path}, line {line}: {cells} does not fit the header {top.cells}. Correct it."
            ) from error
    return entries


def _from_lines(text: str, path: str) -> list[Entry]:
    """The entries of lines that agree in how many numbers stand before and after the name."""
    numbered = [
        (number, line.strip().rstrip(",;\t "))
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(' \t,;"') and not re.match(r"\s*(#(?![0-9a-fA-F]{6}\b)|sep=)", line)
    ]
    parsed = [_numbers_and_name(line) for _, line in numbered]
    forms = [(len(before), len(after)) for before, _, after in parsed]
    form = Counter(reversed(forms)).most_common(1)[0][0] if forms else (0, 0)
    if sum(form) not in (1, 3, 4):
        return _from_names(numbered, path)
    start = forms.index(form)
    strays = [numbered[i] for i, f in enumerate(forms) if f != form and (i > start or sum(f) > 1)]
    rows = parsed[start:]
    if sum(form) == 1:
        # "Boeing 737" and "20 km/h" are names. Ids start at 0 or 1, and go with distinct names.
        ids = [number for before, _, after in rows for number in before + after]
        if min(ids) > 1 or len({name for _, name, _ in rows}) < len(rows) or len(rows) <= start:
            return _from_names(numbered, path)
    entries = [_entry(before, name, after) for before, name, after in rows]
    if strays and form == (1, 0) and all(f[0] == 1 for f in forms[start:]):
        # Names that end in a number, after an id.
        pairs = (re.split(f"{GAP}+", line, maxsplit=1) for _, line in numbered[start:])
        return [Entry(name, int(number)) for number, name in pairs]
    if strays:
        raise ShardsmithError(
            f"{path}, line {strays[0][0]}: {strays[0][1]!r} is not like the other lines. Correct "
            "it, or start the file with a header such as id,name,r,g,b."
        )
    return entries


def _numbers_and_name(line: str) -> tuple[list[int], str, list[int]]:
    line = re.sub(f"({GAP}){GAP}{{3,}}", r"\1", spell_out_hex(line))
    if re.fullmatch(rf"(?:{GAP}*\d+\b){{3,4}}{GAP}*", line):
        return [*map(int, re.findall(r"\d+", line))], "", []
    match = _LINE.fullmatch(line)
    assert match is not None  # every part of the pattern may be empty
    before, after = ([*map(int, re.findall(r"-?\d+", match[part]))] for part in (1, 3))
    name = match[2] + ")" * (match[2].count("(") - match[2].count(")"))
    return before, name, after


def _entry(before: list[int], name: str, after: list[int]) -> Entry:
    """One number is an id, three are a colour, and four are both."""
    numbers = before + after
    if len(numbers) == 1:
        return Entry(name, numbers[0])
    if len(numbers) == 3:
        return Entry(name, None, tuple(numbers))
    if len(before) == 3:
        return Entry(name, after[0], tuple(before))
    return Entry(name, numbers[0], tuple(numbers[1:]))


def _from_names(numbered: list[tuple[int, str]], path: str) -> list[Entry]:
    has_header = bool(numbered) and plain(numbered[0][1]) in _NAME_COLUMNS.split()
    if has_header:
        numbered = numbered[1:]
    elif len(numbered) > 2 and _looks_like_title(numbered):
        raise title_question(path, numbered[0][1])
    lines = [line for _, line in numbered]
    if len(lines) == 1:
        lines = lines[0].split(separator_of(lines[0]))
    is_bare = not has_header and len(numbered) > 1
    return [Entry(x.strip(' "'), is_top_line=is_bare and n == 0) for n, x in enumerate(lines)]


def _looks_like_title(numbered: list[tuple[int, str]]) -> bool:
    """Whether the first line shows any sign of a title, which as a class would shift every id."""
    (first_line, first), (second_line, second) = numbered[:2]
    stands_apart = second_line > first_line + 1 and numbered[2][0] == second_line + 1
    is_heading = re.search(r"(?i)\b(classes|labels|categories|names|list|dataset)\b|:$", first)
    is_long = len(first.split()) > 2 + max(len(line.split()) for _, line in numbered[1:])
    is_above_header = plain(second) in ("name", "names", "class", "classes", "classname")
    return bool(stands_apart or is_heading or is_long or is_above_header)
