"""Arrays of any library, in and out. Every part builds on this, and it imports none of them.

Each module imports only earlier ones: protocols, autograd, times, unpacking, dtypes, layout,
libraries, axes, devices, inputs, outputs.
"""

from .axes import in_memory_order
from .devices import (
    choose_context,
    context_of,
    context_on,
    device_index,
    device_name,
    device_of,
    require_device,
)
from .dtypes import storage_dtype
from .inputs import import_array, import_as, import_keys, import_to_device, import_to_numpy
from .layout import (
    HOST,
    HOST_CONTEXT,
    astype,
    context_for,
    contiguous,
    empty,
    flat_slice,
    full,
    reinterpret,
    reshape,
    to_device,
    to_numpy,
)
from .outputs import (
    empty_result,
    empty_tensor,
    export,
    export_async,
    export_keys,
    export_or_out,
    import_output,
    is_gpu_tensor,
    output,
    updating,
)
