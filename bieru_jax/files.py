"""Where the cache is, and how a file appears whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from bieru_jax.errors import BieruError


def cache_dir() -> Path:
    """The user's own cache folder; `BIERU_CACHE_DIR` moves it."""
    return Path(os.environ.get("BIERU_CACHE_DIR") or platformdirs.user_cache_dir("bieru-jax"))


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` only if the block succeeds."""
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BieruError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose "
            "another place."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()
