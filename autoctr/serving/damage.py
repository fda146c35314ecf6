"""One error for an export's file that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autoctr.errors import AutoCTRError


@contextmanager
def reading_export(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (AutoCTRError, MemoryError, ImportError):
        raise
    except Exception as error:  # onnxruntime's errors have no other common base
        cause = f"no key {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0][:200]
        raise AutoCTRError(
            f"{path} is missing or damaged ({cause}). Copy the export again, or rerun `autoctr onnx`."
        ) from None
