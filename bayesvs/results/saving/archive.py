"""The container: a NumPy archive of numeric arrays, and JSON text that says what they are."""

import json
import os
import shutil
import uuid
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayesvs.exceptions import DataError


def write_archive(content: dict[str, Any], path: str | PathLike) -> None:
    """Write beside the file and then swap, so that a failure leaves the old file whole."""
    target, arrays = _checked(path).resolve(), dict[str, Any]()

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"Cannot save {value!r}: a prior's fields must be plain data.")
        arrays[name := f"array_{len(arrays)}"] = value
        return {"__array__": name}

    text = json.dumps(content, default=set_aside)
    # A swap needs no permission from the old file, and would also replace a device.
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(f"{str(path)!r} is not a file that can be written.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} to save in.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, content=np.frombuffer(text.encode(), dtype=np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def read_archive(path: str | PathLike) -> dict[str, Any]:
    """What `write_archive` was given."""
    with open(_checked(path), "rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                # NumPy stops reading where a header says, which may be before the checksum.
                if archive.zip.testzip() is None:
                    return json.loads(
                        archive["content"].tobytes(),
                        object_hook=lambda item: (
                            archive[item["__array__"]] if [*item] == ["__array__"] else item
                        ),
                    )
        except Exception:  # Damage makes zipfile raise almost anything.
            raise damaged(path) from None
    raise damaged(path)


def damaged(path: str | PathLike) -> DataError:
    return DataError(f"{str(path)!r} is not a whole file written by results.save().")


def _checked(path: Any) -> Path:
    if not isinstance(path, str | PathLike):
        raise TypeError(f"path must be a file's name, not {path!r}.")
    return Path(path)
