"""Saving and loading models as versioned JSON. `docs/file-format.md` describes the format."""

import hashlib
import json
import os
import shutil
import uuid
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from softwood.export.model_file.edits import settle_edits
from softwood.export.model_file.migration import FORMAT_VERSION
from softwood.export.model_file.validation import check_fitted_state, is_fitted_model, require
from softwood.export.model_file.values import from_json, to_json
from softwood.fitted import refuse_transformers, unwrap

FORMAT_NAME = "softwood"

# What building and migrating raise on JSON of the wrong form.
_SIGNS_OF_DAMAGE = (
    ValueError,
    TypeError,
    AttributeError,
    LookupError,
    OverflowError,
    RecursionError,
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a JSON file, from which `load` gives identical predictions.

    Later releases read the file, which they do not promise for a pickle. It appears whole or not
    at all, and keeps the permissions of a file that it replaces. A parameter that is not data, such
    as a splitter or a RandomState, is left out with a warning: it matters only if the loaded model
    is fitted again.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a DualBaggingWrapper around one
        Of a search, the best estimator is saved. A Pipeline that transforms its input is refused.
    path : str or path
    """
    estimator, transformers = unwrap(model)
    refuse_transformers(transformers, "save", "Save the last step alone, or pickle the Pipeline.")
    check_is_fitted(estimator)
    try:
        data = to_json(estimator)
        check_fitted_state(estimator)
    except (TypeError, ValueError) as error:
        raise type(error)(f"This {type(estimator).__name__} cannot be saved: {error}.") from None
    text = _compact(data)
    header = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "checksum": _checksum(text)}
    _write_atomically(Path(path), f'{_compact(header).removesuffix("}")},"model":{text}}}\n')


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one.

    Nothing in the file is run or imported.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    fitted estimator

    Raises
    ------
    ValueError
        If the file is not a softwood model, is of a newer format, or is damaged.
    """
    document = _read_document(Path(path))
    try:
        model = from_json(document["model"], document["version"])
        require(is_fitted_model(model), "it holds no fitted model")
        if "checksum" in document:
            is_intact = document["checksum"] == _checksum(_compact(document["model"]))
            require(is_intact, "its content does not match its checksum")
        settle_edits(model, "checksum" in document)
    except _SIGNS_OF_DAMAGE as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"The model file {os.fspath(path)!r} is damaged: {fault}.") from None
    return model


def _read_document(path: Path) -> dict[str, Any]:
    name = repr(str(path))
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{name} is not a softwood model file, or is truncated: it is not JSON ({error})."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise ValueError(f"{name} is JSON, but not a softwood model file.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"The model file {name} is damaged: its version is {version!r:.80}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The model file {name} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade to a newer softwood."
        )
    return document


def _compact(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _write_atomically(path: Path, text: str) -> None:
    path = path.resolve()  # write through a link, and not over it
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        replaces = path.exists()
        # The old file may be private, so the new one is until it takes the old one's mode.
        opener = partial(os.open, mode=0o600 if replaces else 0o666)
        with open(temporary, "xb", opener=opener) as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if replaces:
            shutil.copymode(path, temporary)
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
