"""Estimators from other libraries, which skops stores. It is imported only if there are any."""

import io
import zipfile
from collections.abc import Collection
from typing import Any

import sklearn

from secondguess.runtime.errors import OptionError, listing
from secondguess.storage.archive import Unusable


def dump_foreign(estimators: list[Any]) -> bytes:
    import skops.io

    try:
        data = skops.io.dumps(estimators)
        # skops writes some things, such as a lambda, that it then cannot read.
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    except Exception as error:
        kinds = listing(sorted({type(estimator).__name__ for estimator in estimators}))
        raise OptionError(
            f"Cannot save {kinds}, which skops has to store: {error}. "
            "Use estimators that hold only data and importable functions."
        ) from error
    return bytes(data)


def load_foreign(data: bytes, trusted: Collection[str]) -> list[Any]:
    import skops.io

    with zipfile.ZipFile(io.BytesIO(data)) as inner:
        # skops does not compress, so this archive cannot expand past the outer one's limit.
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in inner.infolist()):
            raise ValueError("Its skops archive is compressed.")
    needed = skops.io.get_untrusted_types(data=data)
    if not set(needed) <= set(trusted):
        raise Unusable(
            "holds types from outside secondguess, and building them could run code. If you "
            f"trust the file and these types, open it with sg.load(path, trusted={needed!r})."
        )
    try:
        return list(skops.io.loads(data, trusted=needed))
    except Exception as error:
        raise Unusable(
            f"holds another library's estimator that cannot be built here ({error!r:.200}). "
            f"Install the versions that saved it; this scikit-learn is {sklearn.__version__}."
        ) from error
