"""Finds the left-over files that are named after, or list, a good share of the images in use."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ...targets.classes import folded
from ...targets.example import Example
from ..files.file import MEBIBYTE, File
from ..files.tree import Tree, has_image_extension, is_image, is_lfs_pointer
from .patterns import grouped
from .scene import Proposal, Scene, is_good_share
from .words import is_prediction, mentions_labels, word_set, words

_NO_ANNOTATIONS = word_set(
    "about attribution authors cache captions changelog checksum checksums copyright credits "
    "embeddings features hashes history licence license log logs md metrics readme score scores "
    "sha sizes sources stats sums titles"
)
_CODE_OR_PROSE = word_set("aae bak cfg css htm html ini ipynb js log m md pdf py r rst sh xmp")
_SPREADSHEETS = word_set("mat ods xls xlsx")
_TOKEN = re.compile(r"""[^\s"',;:|<>=()\[\]{}]+""")
_AFFIX = re.compile(r"^(gt|label|anno?)[_-]|[._-][a-z_]+$", re.IGNORECASE)
_MOST_OPENED, _MOST_BYTES = 50, 4 * MEBIBYTE


class Names:
    """The names by which other files may speak of some examples."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._examples: dict[str, list[Example]] = defaultdict(list)
        self._total = 0
        for example in examples:
            name = folded(example.id.rpartition("/")[2])
            stem = name.rpartition(".")[0] or name
            core = _AFFIX.sub("", stem)
            for key in {name, stem, core if core[-1:].isdigit() else stem}:
                self._examples[key].append(example)
            self._total += 1

    @classmethod
    def of(cls, images: list[File]) -> Names:
        return cls(Example(image.path) for image in images)

    def named_after(self, file: File) -> list[Example]:
        """The examples whose name a file has. Either may add a word, as `gt_1.txt` does."""
        stem = folded(file.stem)
        return self._examples.get(stem) or self._examples.get(_AFFIX.sub("", stem), [])

    def listed_in(self, file: File) -> tuple[int, bool]:
        """About how many examples a file lists, and whether it says more of them than their class.

        The start of a large file stands for the whole.
        """
        data = file.read_range(0, _MOST_BYTES)
        said: dict[str, list[str]] = {}
        after: list[str] = []
        for token in (
            tokens := _TOKEN.findall(folded(data.replace(b"\0", b"").decode(errors="ignore")))
        ):
            name = token.replace("\\", "/").rpartition("/")[2]
            # Short numbers are anywhere, so a bare stem must be longer to count.
            if name in self._examples and (
                len(name) > 4 or has_image_extension(name) or _is_word(name)
            ):
                after = said.setdefault(name, [])
            elif len(after) < 3:
                after.append(token)
        labels = {folded(str(e.label[0])) for name in said for e in self._examples[name] if e.label}
        pairs = {
            (self._examples[name][0].label, *rest)
            for name, rest in said.items()
            if not labels.issuperset(rest)
        }
        says_more = len({pair[0] for pair in pairs}) < len(pairs) or any(
            p[3:] or not p[0] for p in pairs
        )
        says_more |= data.lstrip()[:1] in b"[{" and len(tokens) > 4 * len(said)
        return len(said) * file.size // max(len(data), 1), says_more

    def have_share_in(self, tree: Tree, files: list[File]) -> bool:
        """Whether these files are a good share of the examples, as images, by name or as lists."""
        single = [file for file in files if is_image(file) or self.named_after(file)]
        lists = [] if single else files[:_MOST_OPENED]
        listed = sum(count for count, _ in tree.for_each(self.listed_in, lists))
        return is_good_share(len(single) + listed, self._total)


def unread_annotations(scene: Scene, proposal: Proposal, files: list[File]) -> list[File]:
    """The first set among these left-over files that seems to annotate the proposal's images.

    Masks and boxes often come with what they were made from. So beside them only a file for each
    image counts, if the files have folders of their own or are for images without annotations.
    """
    files = [f for f in files if f.size and not is_image(f) and not _is_unrelated(scene, f)]
    return next(_sets(scene.tree, proposal, files), []) if files else []


def _sets(tree: Tree, proposal: Proposal, files: list[File]) -> Iterator[list[File]]:
    examples = [each for each in proposal.findings.examples if each.image is not None]
    names, task = Names(examples), proposal.plan.task

    def is_enough(count: int) -> bool:
        return is_good_share(count, len(examples)) if task else count > 0

    is_drawn = task in ("segmentation", "detection")
    own = {file.folder for file in proposal.tree.files} if is_drawn else set()
    named = {file: found for file in files if (found := names.named_after(file))}
    for each in grouped(named, lambda file: (file.extension, file.folder in own)):
        if each[0].folder in own:
            yield from filter(None, [[f for f in each if not any(e.origin for e in named[f])]])
        elif is_enough(min(sum(len(named[file]) for file in each), 2 * len(each))):
            yield each
    others = [] if is_drawn else [file for file in files if file not in named]
    for each in grouped(others, lambda file: file.extension):
        opened = sorted(each, key=lambda file: -file.size)[:_MOST_OPENED]
        counts = dict(zip(opened, tree.for_each(names.listed_in, opened), strict=True))
        # A file that is named for a class, such as `n0144_boxes.txt`, bears the folders out.
        lists = [f for f, (_, says_more) in counts.items() if says_more and not _is_of_class(f)]
        listed = sum(counts[file][0] for file in lists) * len(each) // len(opened)
        if is_enough(listed):
            yield sorted(lists)
    # Labels may also go by the order of the images, or by ids of their own.
    for file in others:
        is_titled = mentions_labels(file.stem) and not _is_of_class(file)
        is_unread = not task or is_lfs_pointer(file) or "gt" in file.folders
        if (is_titled and is_unread) or (not task and file.extension in _SPREADSHEETS):
            yield [file]


def _is_word(name: str) -> bool:
    return name[0].isalpha() and name[-1].isdigit()


def _is_of_class(file: File) -> bool:
    return bool(file.folder) and file.stem.startswith(file.folders[-1] + "_")


def _is_unrelated(scene: Scene, file: File) -> bool:
    """Whether a file's name says that it is a licence, a checksum, code or a model's answers."""
    if file.extension in _CODE_OR_PROSE or scene.is_predicted(file) or is_prediction(file.stem):
        return True
    name = file.folder.rpartition("/")[2] if folded(file.stem) in scene.stems else file.stem
    return not _NO_ANNOTATIONS.isdisjoint(words(name)) and (name == file.stem or "captions" in name)
