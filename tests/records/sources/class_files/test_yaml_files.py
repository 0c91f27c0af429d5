import gc

import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.class_files.yaml_files import has_key, load_yaml


def test_scalars_stay_text_and_modest_aliases_work():
    text = "base: &b [no, 007]\rnames: *b\r"
    assert load_yaml(text, "a.yaml")["names"] == ["no", "007"]


@pytest.mark.parametrize("key", ["path", "names"])
def test_nine_levels_of_aliases_are_refused(key):
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(9)]
    with pytest.raises(ShardsmithError, match=r"a\.yaml unfolds to over"):
        load_yaml("\n".join(["a0: &a0 x", *levels, f"{key}: *a9"]), "a.yaml")


@pytest.mark.parametrize("text", ["a: [", "[" * 5000, "a: &a [*a]"], ids=lambda text: text[:9])
def test_what_is_not_yaml(text):
    gc.collect()  # or another test's finalizers may run at the limit of recursion
    with pytest.raises(ShardsmithError, match="not valid YAML"):
        load_yaml(text, "a.yaml")


def test_only_top_level_keys_count():
    assert all(
        has_key(t, "names") for t in ["nc: 1\rnames:", '"names" : []', "{nc: 1, names: [a]}"]
    )
    assert not any(has_key(t, "names") for t in ["a:\n  names: []", "# names:", "surnames: []"])
