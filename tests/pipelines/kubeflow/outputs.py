"""What two runs on the same data must have in common."""

from pathlib import Path


def shards(folder):
    found = {str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).glob("Split-*/*")}
    assert len(found) >= 2
    return found


def findings(summary):
    """A summary with only the keys of its places and times."""
    names = {key: list(summary[key]) for key in ("artifacts", "steps")}
    return summary | names | {"model": bool(summary["model"])}


def report_without_times(path):
    page, heading, _ = Path(path).read_text().partition("<h2>Steps</h2>")
    assert heading and "data:image" in page
    return page
