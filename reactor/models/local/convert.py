"""Converts a SmolLM3 checkpoint to a Q4_0 GGUF, holding one quantised tensor in memory at a time."""

import json
import math
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Precision
from numpy.typing import NDArray

from reactor.core.errors import ModelError
from reactor.models.local.cache import CHAT_TEMPLATE, MODEL_NAME

# Small enough that quantising's temporaries stay in the processor's cache.
_VALUES_PER_READ = 1 << 18


def convert(checkpoint: Path, target: Path, advance: Callable[[int], object] = lambda _: None) -> None:
    """Write `target` whole or not at all. `advance` is told of the checkpoint's bytes as they are done.

    The caller keeps other writers away: the partial file has a fixed name, so that the next run
    overwrites what a killed one left.
    """
    partial = target.with_suffix(".partial")
    try:
        _write(checkpoint, partial, advance)
        # Without this a power cut could leave the final name on unwritten blocks.
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    except (ValueError, LookupError) as error:
        raise ModelError(
            f"{checkpoint} is not a usable SmolLM3 checkpoint: {error}. Delete it, and it is fetched again."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


@dataclass(frozen=True)
class Tensor:
    """A bfloat16 tensor in a safetensors file."""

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
        step = 2 * width * max(1, _VALUES_PER_READ // width)
        with self.file.open("rb") as stream:
            stream.seek(self.offset)
            for start in range(0, self.nbytes, step):
                halves = np.frombuffer(stream.read(min(step, self.nbytes - start)), dtype="<u2")
                # numpy has no bfloat16, but one is exactly the upper half of a float32.
                yield (halves.astype(np.uint32) << 16).view(np.float32).reshape(-1, width)


def _list_tensors(folder: Path) -> list[Tensor]:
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


def _write(checkpoint: Path, path: Path, advance: Callable[[int], object]) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    tensors = _list_tensors(checkpoint)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    with closing(gguf.GGUFWriter(path, "smollm3")) as writer:
        _add_architecture(writer, config)
        _add_tokenizer(writer, config, json.loads((checkpoint / "tokenizer.json").read_bytes()))
        for tensor in tensors:
            name = names.get_name(tensor.name, try_suffixes=(".weight",))
            if name is None:
                raise ValueError(f"{tensor.name} is an unknown tensor")
            precision = _precision(tensor)
            size = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, precision)))
            writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, precision)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in tensors:
            writer.write_tensor_data(_quantise(tensor, config))
            advance(tensor.nbytes)


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_name(MODEL_NAME)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    ordered = [tokens[number] for number in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    # llama.cpp's name for Llama 3's splitting rule without a leading BOS token.
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list([text for text, _ in ordered])
    writer.add_token_types([kind for _, kind in ordered])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHAT_TEMPLATE)


def _precision(tensor: Tensor) -> Precision:
    if len(tensor.shape) == 1:
        return Precision.F32
    # The embedding is also the output layer, so its rounding errors go straight into the choice of token.
    return Precision.Q8_0 if tensor.name == "model.embed_tokens.weight" else Precision.Q4_0


def _quantise(tensor: Tensor, config: dict[str, Any]) -> NDArray[Any]:
    data = np.concatenate([gguf.quantize(rows, _precision(tensor)) for rows in tensor.rows()])
    if tensor.name.endswith("q_proj.weight"):
        return _interleave(data, config["num_attention_heads"])
    if tensor.name.endswith("k_proj.weight"):
        return _interleave(data, config["num_key_value_heads"])
    return data


def _interleave(rows: NDArray[Any], heads: int) -> NDArray[Any]:
    """The checkpoint rotates each head's first half against its second; llama.cpp rotates neighbours."""
    return rows.reshape(heads, 2, -1, rows.shape[-1]).swapaxes(1, 2).reshape(rows.shape)
