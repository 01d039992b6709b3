"""Shortens the start of the command, which is mostly imports. A program that imports Plait gets none of this."""

import gc
import importlib
import os
import sys

_SPARE_INSTANCES = 3
"""Enough to read two file sources and to join their rows."""


def load_engine() -> None:
    # NumPy would start a thread on each core for linear algebra, which Plait never uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The objects that imports create live as long as the process, so the garbage collector need never examine them.
    gc.disable()
    from plait import embedded
    from plait.cancellation import in_thread

    opening = in_thread(lambda: embedded.open_ahead(_SPARE_INSTANCES if (os.cpu_count() or 1) > 1 else 0))
    _keep_arrow_from_pandas()
    importlib.import_module("plait.driver.engine")
    opening.exception()
    gc.freeze()
    gc.enable()


def _keep_arrow_from_pandas() -> None:
    """Arrow imports pandas at its first conversion, in case the value is a Series. It tries only once."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _WithoutPandas())
    pa.scalar(0)
    # A source's own driver may still need pandas.
    sys.meta_path.remove(finder)


class _WithoutPandas:
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(name=fullname)
