"""The file format: a zip of `.npy` arrays, and a `header.json` that holds their tree. No pickle."""

import collections
import contextlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import jax
import jax.numpy as jnp
import numpy as np

from jaxeda._core.pytree import RECORDS, Pytree

VERSION = 3

Destination = str | os.PathLike[str]
Build = Callable[[str, dict[str, Any]], Any]
"""Makes a record from its tag and its fields."""


def write(path: Destination, content: dict[str, Any]) -> None:
    """Replace the file at `path` in one step: a failure or a kill leaves the old one as it was."""
    arrays: list[np.ndarray] = []
    header = {"format": "jaxeda", "version": VERSION, "content": _encode(content, arrays)}
    deflated = zipfile.ZIP_DEFLATED
    with replacing(path) as file, zipfile.ZipFile(file, "w", deflated, compresslevel=1) as archive:
        archive.writestr("header.json", json.dumps(header))
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextlib.contextmanager
def replacing(path: Destination) -> Iterator[BinaryIO]:
    """Open a new file, which takes the place of the one at `path` once it is complete."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name}.partial")
    try:
        with scratch.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        cause = f"Could not save ({error.strerror}); any earlier file is unchanged"
        raise OSError(error.errno, cause, os.fspath(path)) from error
    finally:
        with contextlib.suppress(OSError):  # It is gone, unless the save failed.
            scratch.unlink()


def build(tag: str, fields: dict[str, Any]) -> Any:
    """Make a record of today's format."""
    return RECORDS[tag](**fields)


def read(path: Destination, build_older: Build = build) -> dict[str, Any]:
    """Return what `write` saved, with NumPy arrays; and the format's `version`."""
    try:  # Reading it whole tells a fault of the drive from damage to the file.
        content = Path(path).read_bytes()
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            header = json.loads(archive.read("header.json"))
            if (version := header["version"]) <= VERSION:
                make = build if version == VERSION else build_older
                return _decode(header["content"], archive, make) | {"version": version}
    except _DAMAGE as error:
        raise ValueError(
            f"{os.fspath(path)} is damaged, or was not saved by jaxeda ({error}). "
            "It has been left as it is."
        ) from None
    raise ValueError(f"{os.fspath(path)} has format version {version}: it needs a newer jaxeda.")


# What zipfile, zlib, json and NumPy raise for bytes that are not as they were written.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(KeyError, TypeError, ValueError),
)


def _encode(node: object, arrays: list[np.ndarray]) -> Any:
    if node is None or (isinstance(node, str | int | float) and not isinstance(node, np.generic)):
        return node
    if isinstance(node, np.ndarray | np.generic | jax.Array):
        arrays.append(np.asarray(node))
        return {"array": len(arrays) - 1, "dtype": arrays[-1].dtype.name}
    if type(node) is dict:
        keys = jax.tree.map(lambda x: x.item() if isinstance(x, np.generic) else x, list(node))
        return {"dict": [[_encode(key, arrays), _encode(node[key], arrays)] for key in keys]}
    if isinstance(node, Pytree) and (tag := getattr(node, "_tag", None)):
        return {"tag": tag, "fields": _encode(vars(node), arrays)}
    if isinstance(node, tuple) and hasattr(node, "_asdict"):
        return {"namedtuple": type(node).__name__, "fields": _encode(node._asdict(), arrays)}
    if not isinstance(node, list | tuple):  # A user's own kind of pytree keeps only its leaves.
        if jax.tree_util.all_leaves([node]):
            raise TypeError(f"Only arrays can be saved, not {node!r}.")
        node = jax.tree.leaves(node)
    return {"tuple" if isinstance(node, tuple) else "list": [_encode(x, arrays) for x in node]}


def _decode(node: object, archive: zipfile.ZipFile, make: Build) -> Any:
    match node:
        case {"array": index, "dtype": dtype}:
            data = io.BytesIO(archive.read(f"{index}.npy"))  # Reading it whole checks its CRC.
            return np.load(data, allow_pickle=False).view(jnp.dtype(dtype))
        case {"dict": items}:
            return dict([_decode(x, archive, make) for x in item] for item in items)
        case {"tag": tag, "fields": fields} | {"record": tag, "fields": fields}:
            return make(tag, _decode(fields, archive, make))
        case {"namedtuple": name, "fields": fields}:
            return _namedtuple(name, _decode(fields, archive, make))
        case {"tuple": items}:
            return tuple(_decode(item, archive, make) for item in items)
        case {"list": items}:
            return [_decode(item, archive, make) for item in items]
    return node


def _namedtuple(name: str, fields: dict[str, Any]) -> Any:
    """Rebuild an Optax state as itself, and any other as a namedtuple of the same name."""
    import optax  # Slow to import, and needed only here.

    if getattr(getattr(optax, name, None), "_fields", None) == tuple(fields):
        return getattr(optax, name)(**fields)
    return collections.namedtuple(name, fields)(**fields)
