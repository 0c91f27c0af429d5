"""What a model was made from, as long as it lies in the folder of the run that pushed it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ...records.store import storage
from .provenance import Provenance

# ML Metadata itself is not in the base install. An event of type 3 is a step's input, and one of
# type 4 its output.
_PUSHES = "SELECT artifact_id FROM ArtifactProperty WHERE name='pushed_version' AND string_value=?"
_MADE_FROM = """
    SELECT Artifact.id, Artifact.uri FROM Event AS made
    JOIN Event AS used ON used.execution_id = made.execution_id AND used.type = 3
    JOIN Artifact ON Artifact.id = used.artifact_id
    WHERE made.artifact_id = ? AND made.type = 4
"""


def artifact_behind(model_uri: str, *outputs: str) -> Path | None:
    """The folder at the end of a chain of steps' outputs, followed back from the Trainer's model.

    None if the model is in no run's folder, or the run no longer has that artifact.
    """
    if not storage.is_local(model_uri):
        return None
    model = Path(model_uri).resolve()
    run = model.parent.parent
    copied = Provenance.find(model_uri)
    version = str((copied and copied.restores) or model.name)
    if not storage.is_file(database := run / "metadata.sqlite"):
        return None
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as store:
        try:
            found = {number: Path() for (number,) in store.execute(_PUSHES, [version])}
            for output in ("model", *outputs):
                rows = (row for number in found for row in store.execute(_MADE_FROM, [number]))
                found = {n: Path(uri) for n, uri in rows if Path(uri).parent.name == output}
        except sqlite3.Error as error:
            raise OSError(f"Cannot read {database} ({error}). Copy the model out.") from error
    # The run's folder may have been moved since.
    return next(filter(storage.exists, (run.joinpath(*f.parts[-4:]) for f in found.values())), None)
