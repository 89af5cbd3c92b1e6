"""Exceptions about the disk, open files, memory and the GPU."""

from mlagents_mcp.checks.causes.cause import Cause
from mlagents_mcp.checks.causes.fixes import MEMORY_FIX

_TORCH_FIX = "Run check_setup with the same torch_device: it names the torch to install for this card.{cpu}"

CAUSES = [
    Cause(
        "resources_low",
        r"No space left on device|not enough space on the disk|Disk quota exceeded|PytorchStreamWriter failed",
        "The disk is full.",
        "Free some space (prune_runs shows what can go), then resume_training.",
    ),
    Cause(
        "trainer_crashed",
        r"\[Errno 2[34]\]|Too many open files",
        "The trainer has reached the system's limit on open files.",
        "Lower num_envs, or raise the limit with ulimit -n where the server is started. Then resume_training.",
    ),
    Cause(
        "trainer_crashed",
        r"\[WinError (?:32|33|1224)\]",  # Windows translates the words
        "Another program has a file open that the trainer must change.",
        "Keep the results folder out of Assets, virus scans, and synced folders like OneDrive. Then resume_training.",
    ),
    Cause(
        "out_of_memory",
        r"(?:CUDA|HIP|MPS|XPU)\b.{0,20}out of memory|torch\.(?:cuda\.)?OutOfMemoryError|_STATUS_ALLOC_FAILED",
        "The GPU ran out of memory. The machine's own memory is not the limit.",
        "Lower batch_size, which GPU memory grows with, and close other programs on the graphics card.{cpu} "
        "Then resume_training.",
    ),
    Cause(
        "out_of_memory",
        r"MemoryError|out of memory|(?:Cannot|can't) allocate memory|not enough memory|paging file is too small"
        r"|bad.alloc|Unable to allocate [\d.]+ .iB",
        "The machine ran out of memory (RAM).",
        MEMORY_FIX,
    ),
    Cause(
        "device_unavailable",
        r"on the same device|can't convert \w+\S* device type tensor|Expected a '\w+' device type for generator"
        r"|Input type .* and weight type .* should be the same|Placeholder storage has not been allocated",
        "Tensors ended up on two devices.",
        "{unthread}check_setup says whether this torch suits the trainer.{cpu}",
    ),
    Cause(
        "device_unavailable",
        r"no kernel image|sm_\d+ is not compatible",
        "The graphics card was found, but this build of torch has no code for its compute capability. "
        "With a recent card, that means that torch is too old.",
        _TORCH_FIX,
    ),
    Cause(
        "device_unavailable",
        r"driver on your system is too old|driver version is insufficient",
        "The NVIDIA driver is too old for this build of torch.",
        "Update the driver, or install a torch built for an older CUDA.{cpu}",
    ),
    Cause(
        "device_unavailable",
        r"not compiled with CUDA|libtorch_cuda|torch\.cuda\.\w+ not available|not linked with support for",
        "This build of torch has no support for the GPU that was asked for.",
        _TORCH_FIX,
    ),
    Cause(
        "device_unavailable",
        r"no NVIDIA driver|No CUDA GPUs|no CUDA-capable device",
        "Torch found no NVIDIA graphics card with a driver.",
        "Check that nvidia-smi shows one and that CUDA_VISIBLE_DEVICES does not hide it.{cpu}",
    ),
    Cause(
        "device_unavailable",
        r"on a CUDA device but torch\.cuda\.is_available",
        "The weights were saved on a GPU, and this trainer has none to load them on.",
        "Use a machine with a GPU, or load the .pt file with map_location='cpu' in torch and save it again.",
    ),
    Cause(
        "device_unavailable",
        r"\bMPS (?:device|backend|framework|Tensor)",
        "The trainer needs something that torch cannot do on Apple's GPU (mps).",
        "The trainer does not support that GPU.{cpu}",
    ),
    Cause(
        "device_unavailable",
        r"device string|[Ii]nvalid device",
        "There is no torch device of that name or number.",
        "check_setup with that torch_device shows what there is.{cpu}",
    ),
    Cause(
        "device_unavailable",
        r"CUDA (?:error|driver|unknown error)|CUDNN_STATUS|cuDNN error",
        "CUDA failed while torch was using the GPU.",
        "On the CPU, a fault in the game's data gives an error that names it.{cpu}",
    ),
]
