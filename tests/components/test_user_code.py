import sys

import pytest

from shardsmith.components import user_code
from shardsmith.records.errors import ShardsmithError


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "own_package"
    folder.mkdir()
    sources = {
        "__init__": "",
        "good": "def build(): return 7\nnumber = 1",
        "needy": "import a_missing_library",
        "broken": "1 / 0",
    }
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("path", ["own_package.good.build", "own_package.good:build"])
def test_a_function_is_found(package, path):
    assert user_code.load(path)() == 7


@pytest.mark.parametrize(
    "module, cause", [("needy", "No module named 'a_missing_library'"), ("broken", "ZeroDivision")]
)
def test_a_failure_inside_the_module_is_named(package, module, cause):
    with pytest.raises(ShardsmithError, match=cause) as caught:
        user_code.load(f"own_package.{module}.build")
    assert "package.module.function" not in str(caught.value)


@pytest.mark.parametrize(
    "path",
    ["absent.build", "own_package.absent.build", "own_package.good.number", "good", "a/b.py"],
)
def test_a_wrong_path_gets_advice(package, path):
    with pytest.raises(ShardsmithError, match=r"package\.module\.function"):
        user_code.load(path)


@pytest.mark.parametrize(
    ("edited", "is_seen"),
    [
        ("hashed/model.py", True),
        ("hashed/layers/__init__.py", True),
        ("hashed/layers/late.py", True),
        ("hashed_constants.py", True),
        ("hashed_loose/deep/part.py", True),
        ("hashed/unused.py", False),
        ("site-packages/hashed_library.py", False),
    ],
)
def test_the_hash_follows_the_users_own_imports(tmp_path, monkeypatch, edited, is_seen):
    sources = {
        "hashed/model.py": "import json, hashed_library\nfrom hashed_constants import WIDTH\n"
        "def build():\n    from .layers import late\n    import absent",
        "hashed/layers/late.py": "from .. import model\nimport hashed_loose.deep.part",
        "hashed/layers/__init__.py": "",
        "hashed/unused.py": "",
        "hashed_constants.py": "WIDTH = 8",
        "hashed_loose/deep/part.py": "raise SystemExit  # it is read, and never run",
        "site-packages/hashed_library.py": "",
    }
    for name, source in sources.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    for name in [name for name in sys.modules if name.startswith("hashed")]:
        del sys.modules[name]
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    before = user_code.source_hash("hashed.model.build")
    (tmp_path / edited).write_text(sources[edited] + "\nEDITED = True")
    assert (user_code.source_hash("hashed.model.build") != before) == is_seen
