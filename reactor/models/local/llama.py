"""Starts llama.cpp's HTTP server inside this process."""

import math
import os
from pathlib import Path
from typing import Any

import xllamacpp

from reactor.models.settings import LOCAL_ANSWER

_PROMPT_CACHE_MIB = 1024
_LOG_ERRORS_ONLY = 1


def listen(model: Path, alias: str, context: int, key: str) -> Any:
    """The running server, which stops when it is garbage-collected."""
    params = xllamacpp.CommonParams()
    params.model.path = str(model)
    # Without an alias every response names the model by its path, and responses end up in cassettes.
    params.model_alias = {alias}

    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    params.ui = False
    params.endpoint_slots = False
    params.cors_origins = "localhost"
    params.cors_origins_explicit = True
    params.cors_credentials = False
    params.offline = True
    params.verbosity = _LOG_ERRORS_ONLY

    params.n_ctx = context
    # An answer drawn from part of a prompt would pass for one drawn from all of it.
    params.ctx_shift = False
    params.n_predict = LOCAL_ANSWER
    params.n_parallel = 1
    params.cache_prompt = True
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _available_cores()
    return xllamacpp.Server(params)


def _available_cores() -> int:
    """llama.cpp's threads spin while they wait for each other, so one too many is ruinous."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # Not in a container, or in one without a limit.
        return cores
