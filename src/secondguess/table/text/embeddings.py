"""Embeddings from a pretrained sentence model, which ONNX Runtime runs."""

import hashlib
import json
import os
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from secondguess.runtime.arrays import FEW_ROWS, Floats, batch_slices
from secondguess.runtime.errors import DataError, OptionError, notice
from secondguess.runtime.options import FLAG, NONE, Rule
from secondguess.runtime.parallel import in_threads, threads_for
from secondguess.runtime.progress import progress_bar
from secondguess.table.text.words import MAX_CHARACTERS

# Of English. It is 90 MB, under the Apache licence, and quick enough for a processor.
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
# Names a folder with the encoder, where that is not where it was in training.
FOLDER_VARIABLE = "SECONDGUESS_ENCODER"
Embed: TypeAlias = bool | str | os.PathLike[str] | None
EMBED = (
    FLAG
    | Rule("a model's name or folder", lambda x: isinstance(x, str | os.PathLike) and x != "")
    | NONE
)

_TOKENIZER, _NETWORKS = "tokenizer.json", ("onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
_MOST_TOKENS, _TOKENS_AT_ONCE = 256, 2048
# So many embeddings stay in memory, or all of the last call's, so that no fold embeds them again.
_REMEMBERED = 50_000

_sessions: dict[str, "_Session"] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class Encoder:
    """What a model file holds of a sentence model.

    ``name`` is that on the Hugging Face hub; or a folder, which has no ``revision``. ``digest``
    is of its files.
    """

    name: str
    revision: str
    digest: str
    # Whether a text's embedding is that of its first token, and not the mean of all.
    takes_first: bool

    def __str__(self) -> str:
        return f"{self.name} (revision {(self.revision or self.digest)[:12]})"

    def embed(self, texts: Sequence[Any], n_jobs: int | None = None) -> Floats:
        """Of shape (texts, dimensions), with rows of length 1. There must be a text."""
        return self.session().embed([str(text)[:MAX_CHARACTERS] for text in texts], n_jobs)

    def session(self) -> "_Session":
        """Downloads nothing, since a model file may come from anyone."""
        with _lock:
            if self.digest not in _sessions:
                _require_extra()
                files = self._local_files()
                if _digest(*files) != self.digest:
                    raise DataError(
                        f"The model was trained with the encoder {self}, but {files[0].parent} "
                        f"holds another. {self._remedy()}"
                    )
                _sessions[self.digest] = _Session(*files, self.takes_first)
            return _sessions[self.digest]

    def _local_files(self) -> tuple[Path, Path]:
        folder = os.environ.get(FOLDER_VARIABLE) or (not self.revision and self.name)
        find = _in_folder(Path(folder)) if folder else _on_hub(self.name, self.revision, False)
        if (files := _files(find)) is None:
            where = f"in {folder}" if folder else "on this machine"
            raise DataError(
                f"The model needs the encoder {self}, which is not {where}. {self._remedy()}"
            )
        return files

    def _remedy(self) -> str:
        move = f"{FOLDER_VARIABLE} to a folder that holds it."
        if not self.revision:
            return f"Set {move}"
        files = f"{_TOKENIZER} {_NETWORKS[0]}"
        return f"Run 'hf download {self.name} {files} --revision {self.revision}', or set {move}"


def find_encoder(embed: Any) -> Encoder:
    """For the ``embed`` option. A name that is no folder is downloaded, unless it has been."""
    _require_extra()
    name = DEFAULT_ENCODER if embed is True else os.fspath(embed)
    if (folder := Path(name).expanduser()).is_dir():
        find, name = _in_folder(folder), str(folder.resolve())
        return _encoder(name, find, is_on_hub=False)
    if isinstance(embed, os.PathLike) or name[0] in "./~" or name.endswith("/"):
        raise OptionError(f"There is no folder {name!r} for --embed.")
    with _lock:
        return _from_hub(name)


@cache
def _from_hub(name: str) -> Encoder:
    name, _, revision = name.partition("@")
    if _files(find := _on_hub(name, revision or None, False)) is None:
        notice(f"Downloading the encoder {name} from the Hugging Face hub.")
        find = _on_hub(name, revision or None, True)
    return _encoder(name, find, is_on_hub=True)


_Finder = Callable[[str], Path | None]


def _encoder(name: str, find: _Finder, is_on_hub: bool) -> Encoder:
    if (files := _files(find)) is None:
        problem = "is no folder, and the Hugging Face hub gave" if is_on_hub else "has"
        raise OptionError(
            f"The encoder {name!r} {problem} no {_TOKENIZER} with an {' or '.join(_NETWORKS)}. "
            f"Give --embed a sentence model in ONNX form, such as {DEFAULT_ENCODER}."
        )
    pooling = find(_POOLING)
    takes_first = bool(pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"))
    # The hub's cache keeps each revision in a folder of that name.
    return Encoder(name, files[0].parent.name * is_on_hub, _digest(*files), takes_first)


def _files(find: _Finder) -> tuple[Path, Path] | None:
    if (tokenizer := find(_TOKENIZER)) is None:
        return None
    return next(((tokenizer, x) for x in map(find, _NETWORKS) if x), None)


def _in_folder(folder: Path) -> _Finder:
    return lambda file: folder / file if (folder / file).is_file() else None


def _on_hub(name: str, revision: str | None, may_download: bool) -> _Finder:
    from huggingface_hub import errors, hf_hub_download

    def find(file: str) -> Path | None:
        with suppress(OSError, ValueError, errors.EntryNotFoundError):
            options: Any = {"revision": revision, "local_files_only": not may_download}
            return Path(hf_hub_download(name, file, **options))
        return None

    return find


def _digest(*files: Path) -> str:
    return _digest_of(tuple((file, file.stat().st_mtime_ns) for file in files))


@cache
def _digest_of(dated: tuple[tuple[Path, int], ...]) -> str:
    digest = hashlib.sha256()
    for file, _ in dated:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _require_extra() -> None:
    try:
        import huggingface_hub  # noqa: F401
        import onnxruntime  # noqa: F401
        import tokenizers  # noqa: F401
    except ImportError:
        raise OptionError("Embeddings need an extra: pip install 'secondguess[embed]'.") from None


class _Session:
    """A loaded encoder, and the embeddings that it last gave, by a hash of their texts."""

    def __init__(self, tokenizer: Path, network: Path, takes_first: bool) -> None:
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Batches go side by side, which changes no result.
        try:
            settings = json.loads(tokenizer.read_bytes())
            limit = min((settings["truncation"] or {}).get("max_length", np.inf), _MOST_TOKENS)
            cut = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
            settings |= {"padding": None, "truncation": cut | {"max_length": limit}}
            loaded: Any = tokenizers.Tokenizer.from_str(json.dumps(settings))
            # From version 1.0, a tokenizer is compiled before use.
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
            self._network = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
            self._takes_first = takes_first
            self._run(np.array([self._token_ids("a")]))
        except Exception as error:  # Neither library has a class for its errors.
            raise DataError(f"{tokenizer.parent} holds no usable sentence model: {error}") from None
        self._known: OrderedDict[bytes, Floats] = OrderedDict()
        self._lock = threading.Lock()

    def embed(self, texts: list[str], n_jobs: int | None) -> Floats:
        keys = [hashlib.blake2b(x.encode(errors="replace"), digest_size=16).digest() for x in texts]
        with self._lock:
            new = {
                key: text for key, text in zip(keys, texts, strict=True) if key not in self._known
            }
            self._known.update(zip(new, self._embedded(list(new.values()), n_jobs), strict=True))
            found: Floats = np.array([self._known[key] for key in keys], np.float32)
            for key in keys:
                self._known.move_to_end(key)
            for _ in range(len(self._known) - max(_REMEMBERED, 2 * len(keys))):
                self._known.popitem(last=False)
        return found

    def _embedded(self, texts: list[str], n_jobs: int | None) -> list[Floats]:
        """A batch has texts of one length, so nothing is padded and none depends on the others."""
        ids, by_length = [self._token_ids(text) for text in texts], defaultdict(list)
        for position, of_text in enumerate(ids):
            by_length[len(of_text)].append(position)
        batches = [
            positions[part]
            for length, positions in by_length.items()
            for part in batch_slices(len(positions), max(_TOKENS_AT_ONCE // length, 1))
        ]
        outputs = in_threads(
            lambda batch: self._run(np.array([ids[x] for x in batch])),
            batches,
            threads_for(len(texts), n_jobs),
        )
        found: dict[int, Floats] = {}
        bar = progress_bar(len(texts), verb="Embedding") if len(texts) > FEW_ROWS else None
        with bar or nullcontext(lambda: None) as advance:
            for batch, of_batch in zip(batches, outputs, strict=True):
                for position, embedding in zip(batch, of_batch, strict=True):
                    found[position] = embedding.astype(np.float16)
                    advance()
        return [found[position] for position in range(len(texts))]

    def _token_ids(self, text: str) -> np.ndarray:
        encodable = text.encode(errors="replace").decode()
        return np.array(self._tokenizer.encode(encodable).ids or [0], np.int32)

    def _run(self, ids: np.ndarray) -> Floats:
        ids = ids.astype(np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        names = [each.name for each in self._network.get_outputs()]
        wanted = "sentence_embedding" if "sentence_embedding" in names else names[0]
        (found,) = self._network.run(
            [wanted], {x.name: given[x.name] for x in self._network.get_inputs()}
        )
        if found.ndim == 3:
            found = found[:, 0] if self._takes_first else found.mean(axis=1)
        return found / (np.linalg.norm(found, axis=1, keepdims=True) + 1e-12)
