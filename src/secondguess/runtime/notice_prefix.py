"""Saying which of many tables a notice is about."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def notices_about(table: str | None) -> Iterator[None]:
    def named(record: logging.LogRecord) -> bool:
        if table is not None and not str(record.msg).startswith(f"{table}:"):
            record.msg = f"{table}: {record.msg}"
        return True

    logger = logging.getLogger("secondguess")
    logger.addFilter(named)
    try:
        yield
    finally:
        logger.removeFilter(named)
