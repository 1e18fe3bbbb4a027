"""Copying out the sample data, which come with the package."""

from importlib import resources

from sparsemc.errors import InputError
from sparsemc.options import takes
from sparsemc.store.files import write_whole
from sparsemc.store.locations import Address, locate
from sparsemc.summaries import Summary


@takes()
def samples(folder: Address) -> Summary:
    """Write the tutorial's files: a made-up shop's log, its catalogue and its best-sellers, and some ratings.

    Args:
        folder: Where to put them. No other file there is replaced.
    """
    shipped = resources.files("sparsemc").joinpath("datasets").iterdir()
    contents = {locate(folder) / file.name: file.read_bytes() for file in shipped}
    for path, content in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise InputError(
                f"{path} exists and is not the sample, so it is left alone. Choose another folder."
            )
    for path, content in contents.items():
        write_whole(path, content)
    return Summary(folder=str(folder), files=", ".join(sorted(path.name for path in contents)))
