"""frit's fused operators on PyTorch's tensors, as `torch.library` operators.

They run on PyTorch's allocator and current stream, and work under `torch.compile` and in CUDA graphs. They have no
gradients. Each is also `torch.ops.frit.<name>`.
"""

from . import _torch_ops
from ._torch_library import synchronize
from ._torch_ops import *  # noqa: F403

__all__ = ["synchronize"]
__all__ += _torch_ops.__all__
