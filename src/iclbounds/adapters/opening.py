"""Loads a model by name for a study's worker, without making its caller import torch."""

import gc
from collections.abc import Mapping
from typing import Any

from filelock import BaseFileLock

from iclbounds.adapters.scorer import Scorer
from iclbounds.core.errors import needs_extra


class Opened:
    """A loaded model and, where workers share out several GPUs, its claim on one."""

    def __init__(
        self, name: str, options: Mapping[str, Any], *, is_worker: bool, cores: int | None
    ) -> None:
        with needs_extra("models"):
            from iclbounds.adapters.language_model import LanguageModel
            from iclbounds.backends.huggingface import devices
        self._claim: BaseFileLock | None = None
        is_placed = options.get("device") not in (None, "cuda") or options.get("device_map")
        if is_worker and not is_placed and (claimed := devices.claim_gpu()):
            device, self._claim = claimed
            options = {**options, "device": device}
        self.model: Scorer = LanguageModel.load(name, **options)
        if cores is not None:
            devices.use_cores(cores)

    def close(self) -> None:
        """Free the model, unless something else holds it, and the GPU."""
        from iclbounds.backends.huggingface import devices

        del self.model
        gc.collect()
        devices.free_memory()
        if self._claim is not None:
            self._claim.release()
