"""How large a file's parts may be. Every limit lies well above real use."""

from secondguess.runtime.errors import DataError

MAX_COLUMNS = 100_000
MAX_CELL_LENGTH = 1_000_000
MAX_ROW_LENGTH = 50_000_000  # where a file is read in batches
MAX_PREFIX_LENGTH = 1_000  # the keys that lead to an inner object in JSON
# A compact file may expand to the larger of these: a number of bytes, or a multiple of its size.
FREE_EXPANSION = 2**28
MAX_EXPANSION_RATIO = 100


def check_width(n_columns: int, file: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise DataError(
            f"{file} has more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Check that each row is on a line of its own, or leave columns out."
        )


def long_cell(place: str) -> DataError:
    return DataError(
        f"{place}: a cell is longer than {MAX_CELL_LENGTH:,} characters, which is the limit. "
        "Look for a quote that is never closed, or shorten the cell."
    )


def long_row(place: str) -> DataError:
    return DataError(
        f"{place}: no row ends within {MAX_ROW_LENGTH:,} characters, which is the limit. "
        "Look for a quote that is never closed, or for a long stretch of empty rows."
    )


def allowance(size: int) -> int:
    """The bytes to which a file of some size may expand."""
    return max(FREE_EXPANSION, MAX_EXPANSION_RATIO * size)


def check_expansion(expanded: int, size: int, file: str, remedy: str) -> None:
    if expanded > allowance(size):
        raise DataError(
            f"{file} expands to more than {allowance(size) // 2**20:,} MiB, "
            f"which is the limit for a file of its size. {remedy}"
        )
