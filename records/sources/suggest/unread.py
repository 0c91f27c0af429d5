"""Finds the left-over files that are named after, or list, a good share of the images in use."""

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
_ARRAYS = word_set("npy npz pkl pt")
_SHEETS = word_set("mat ods xls xlsx")
_TOKEN = re.compile(r"""[^\s"',;:|<>=()\[\]{}]+""")
_AFFIX = re.compile(r"^(gt|label|anno?)[_-]|[._-][a-z_]+$", re.IGNORECASE)
_ADDRESSES = re.compile(rb"(https?://[^\s,;]+\s*[\r\n]){2}")  # where the images were fetched
_MOST_OPENED, _MOST_BYTES = 50, 4 * MEBIBYTE


class _Names:
    """The names by which other files may speak of some examples."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self.examples: dict[str, list[Example]] = defaultdict(list)
        for example in examples:
            name = folded(example.id.rpartition("/")[2])
            stem = name.rpartition(".")[0] or name
            core = _AFFIX.sub("", stem)
            for key in {name, stem, core if core[-1:].isdigit() else stem}:
                self.examples[key].append(example)

    def named_after(self, file: File) -> list[Example]:
        """The examples whose name a file has. Either may add a word, as `gt_1.txt` does."""
        stem = folded(file.stem)
        return self.examples.get(stem) or self.examples.get(_AFFIX.sub("", stem), [])

    def annotated_in(self, file: File) -> int:
        """About how many examples a file lists; 0 if it says no more of them than their class."""
        data, tokens = _start_of(file)
        if _ADDRESSES.match(data):
            return 0
        said: dict[str, list[str]] = {}  # the three tokens after each name
        after, is_text = list[str](), b"\0" not in data
        for token in tokens:
            # Short numbers are anywhere, and so are short words in a binary file.
            is_long = len(token) > 4 or has_image_extension(token)
            if token in self.examples and (is_long or (is_text and _is_word(token))):
                after = said.setdefault(token, [])
            elif len(after) < 3:
                after.append(token)
        label_of = {name: self.examples[name][0].label for name in said}
        known = {folded(str(label[0])) for label in label_of.values() if label}
        news = {(label_of[name], *rest) for name, rest in said.items() if not known >= {*rest}}
        varies_in_a_class = len({each[0] for each in news}) < len(news)
        is_new = any(each[0] is None or len(each) > 3 for each in news)
        is_rich_json = data.lstrip()[:1] in b"[{" and len(tokens) > 4 * len(said)
        says_more = varies_in_a_class or is_new or is_rich_json
        return len(said) * file.size // max(len(data), 1) if says_more else 0


def are_about_many(scene: Scene, files: list[File]) -> bool:
    """Whether these files are, are named after, or list a good share of the scene's photos."""
    names = _Names(Example(image.path) for image in scene.photos)
    count = sum(is_image(file) or bool(names.named_after(file)) for file in files)
    for file in () if count else files[:_MOST_OPENED]:
        data, tokens = _start_of(file)
        count += len(names.examples.keys() & tokens) * file.size // max(len(data), 1)
    return is_good_share(count, len(scene.photos))


def unread_annotations(scene: Scene, proposal: Proposal, files: list[File]) -> list[File]:
    """The first set among these left-over files that seems to annotate the proposal's images.

    Masks and boxes often come with what they were made from. So beside them only a file for each
    image counts, if the files have folders of their own or are for images without annotations.
    """
    files = [f for f in files if f.size and not is_image(f) and not _is_unrelated(scene, f)]
    return next(filter(None, _sets(scene.tree, proposal, files)), []) if files else []


def _sets(tree: Tree, proposal: Proposal, files: list[File]) -> Iterator[list[File]]:
    """Files named after the images, then files that list them, then files titled as labels."""
    examples = [each for each in proposal.findings.examples if each.image is not None]
    names, task = _Names(examples), proposal.plan.task

    def is_enough(count: int) -> bool:
        return is_good_share(count, len(examples)) if task else count > 0

    is_drawn = task in ("segmentation", "detection")
    own = {file.folder for file in proposal.tree.files} if is_drawn else set()
    named = {file: found for file in files if (found := names.named_after(file))}
    for each in grouped(named, lambda file: (file.extension, file.folder in own)):
        if each[0].folder in own:
            yield [file for file in each if not any(e.origin for e in named[file])]
        elif is_enough(min(sum(len(named[file]) for file in each), 2 * len(each))):
            yield each
    # A file that is named for its class, such as `n01/n01_boxes.txt`, bears the folders out.
    others = [f for f in files if not (is_drawn or f in named or _is_of_class(f))]
    for each in grouped(others, lambda file: file.extension):
        opened = sorted(each, key=lambda file: -file.size)[:_MOST_OPENED]
        counts = dict(zip(opened, tree.for_each(names.annotated_in, opened), strict=True))
        if is_enough(sum(counts.values()) * len(each) // len(opened)):
            yield sorted(file for file in opened if counts[file])
    # Labels may also go by the order of the images, or by ids of their own.
    for file in others:
        is_unread = not task or is_lfs_pointer(file) or "gt" in file.folders
        if (mentions_labels(file.stem) and is_unread) or (not task and file.extension in _SHEETS):
            yield [file]


def _start_of(file: File) -> tuple[bytes, list[str]]:
    """The start of a file, which stands for the whole, and its words, with paths cut to names."""
    data = file.read_range(0, _MOST_BYTES)
    text = folded(data.replace(b"\0", b"").decode(errors="ignore")).replace("\\", "/")
    return data, [token.rpartition("/")[2] for token in _TOKEN.findall(text)]


def _is_word(name: str) -> bool:
    return name[0].isalpha() and name[-1].isdigit()


def _is_of_class(file: File) -> bool:
    return bool(file.folder) and file.stem.startswith(file.folders[-1] + "_")


def _is_unrelated(scene: Scene, file: File) -> bool:
    """Whether a file's name says that it is a licence, a checksum, code or a model's answers."""
    if file.extension in _CODE_OR_PROSE or scene.is_predicted(file) or is_prediction(file.stem):
        return True
    folder = {*words(file.folder.rpartition("/")[2])}
    if "captions" in folder or (file.extension in _ARRAYS and folder & _NO_ANNOTATIONS):
        return True
    return folded(file.stem) not in scene.stems and not _NO_ANNOTATIONS.isdisjoint(words(file.stem))
