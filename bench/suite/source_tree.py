"""A tar archive that has the shape of a source tree, and is the same on every machine."""
import io
import math
import random
import tarfile
from pathlib import Path

FILES_IN_DIRECTORY = 15  # on average
DEEPEST = 5
MEDIAN_SIZE = 4096
LARGEST_SIZE = 1 << 20
MTIME = 1_700_000_000


def write_archive(path: Path, files: int) -> None:
    """Sizes are log-normal. Each directory is followed by all that it holds, as tar writes them."""
    dice = random.Random(1)
    directory: list[str] = []
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as archive:
        for number in range(files):
            if number == 0 or dice.randrange(FILES_IN_DIRECTORY) == 0:
                depth = dice.randint(0, min(len(directory), DEEPEST - 1))
                directory[depth:] = [f"part{number}"]
                entry = tarfile.TarInfo("/".join(directory))
                entry.type, entry.mode, entry.mtime = tarfile.DIRTYPE, 0o755, MTIME
                archive.addfile(entry)
            entry = tarfile.TarInfo("/".join([*directory, f"file{number}.{dice.choice('cch')}"]))
            entry.size = min(round(dice.lognormvariate(math.log(MEDIAN_SIZE), 1.4)), LARGEST_SIZE)
            entry.mtime = MTIME
            archive.addfile(entry, io.BytesIO(dice.randbytes(entry.size)))
