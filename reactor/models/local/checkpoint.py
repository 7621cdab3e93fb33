"""Reads bfloat16 tensors from safetensors files, a few rows at a time."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# Small enough that quantising's temporaries stay in the processor's cache.
VALUES_PER_READ = 1 << 18


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    file: Path
    offset: int

    @property
    def nbytes(self) -> int:
        return 2 * math.prod(self.shape)

    def rows(self) -> Iterator[NDArray[np.float32]]:
        """Consecutive groups of rows. A vector is one row."""
        width = self.shape[-1]
        step = 2 * width * max(1, VALUES_PER_READ // width)
        with self.file.open("rb") as stream:
            stream.seek(self.offset)
            for start in range(0, self.nbytes, step):
                halves = np.frombuffer(stream.read(min(step, self.nbytes - start)), dtype="<u2")
                # numpy has no bfloat16, but one is exactly the upper half of a float32.
                yield (halves.astype(np.uint32) << 16).view(np.float32).reshape(-1, width)


def list_tensors(folder: Path) -> list[Tensor]:
    """Every tensor in the folder. Raises ValueError for a damaged file."""
    files = sorted(folder.glob("*.safetensors"))
    if not files:
        raise ValueError("there is no safetensors file")
    return [tensor for file in files for tensor in _read_header(file)]


def _read_header(file: Path) -> Iterator[Tensor]:
    size = file.stat().st_size
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if 8 + length > size:
            raise ValueError(f"{file.name} is cut short")
        header = json.loads(stream.read(length))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise ValueError(f"{name} is {entry['dtype']}, not BF16")
        tensor = Tensor(name, tuple(entry["shape"]), file, 8 + length + entry["data_offsets"][0])
        if tensor.offset + tensor.nbytes > size:
            raise ValueError(f"{file.name} is cut short")
        yield tensor
