"""Uses ggml as a Python binding does: opened locally, with each function taken by dlsym.

usage: binding.py LIBRARY_FOLDER registry|module|COPY_OF_LIBGGML_BASE|OTHER_LIBRARY_FOLDER
With `module`, the backend is opened by itself and never meets libggml's registry.
With a copy, that stands for a ggml that is linked in: none of its calls leave it, and it loads the
backends as modules.
With another folder, the ggml there is used as well.
"""
import ctypes
import os
import sys
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p


class Parameters(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool)]


def call(library: ctypes.CDLL, name: str, *arguments: object) -> c_void_p:
    function = getattr(library, "ggml_" + name)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def compute(base: ctypes.CDLL, backends: list[c_void_p]) -> None:
    context = call(base, "init", Parameters(1 << 20, None, True))
    x = call(base, "new_tensor_1d", context, c_int(0), c_int64(256))
    call(base, "set_input", x)
    y = call(base, "sqr", context, x)
    graph = call(base, "new_graph", context)
    call(base, "build_forward_expand", graph, y)
    scheduler = call(base, "backend_sched_new", (c_void_p * len(backends))(*backends), None,
                     c_int(len(backends)), c_size_t(2048), c_bool(False), c_bool(True))
    call(base, "backend_sched_set_tensor_backend", scheduler, x, backends[0])
    call(base, "backend_sched_alloc_graph", scheduler, graph)
    values = (c_float * 256)(*range(256))
    call(base, "backend_tensor_set", x, values, c_size_t(0), c_size_t(1024))
    call(base, "backend_sched_graph_compute", scheduler, graph)
    call(base, "backend_tensor_get", y, values, c_size_t(0), c_size_t(1024))
    print(values[3])


def allocate(base: ctypes.CDLL) -> None:
    context = call(base, "init", Parameters(1 << 20, None, True))
    x = call(base, "new_tensor_1d", context, c_int(0), c_int64(1))
    buffer = call(base, "backend_alloc_ctx_tensors_from_buft", context,
                  call(base, "backend_cpu_buffer_type"))
    value = (c_float * 1)(1)
    call(base, "backend_buffer_clear", buffer, c_int(0))
    call(base, "backend_tensor_get", x, value, c_size_t(0), c_size_t(4))
    call(base, "backend_buffer_free", buffer)
    print(value[0])


def compute_through_modules(folder: str, copy: str) -> None:
    modules = [ctypes.CDLL(f"{folder}/libggml-{name}.so") for name in ("vulkan", "cpu-x64")]
    base = ctypes.CDLL(copy, os.RTLD_DEEPBIND)
    devices = [call(base, "backend_reg_dev_get", call(module, "backend_init"), c_size_t(0))
               for module in modules]
    compute(base, [call(base, "backend_dev_init", device, None) for device in devices])


def main(folder: str, way: str) -> None:
    if os.path.isfile(way):
        compute_through_modules(folder, way)
        return
    if way == "registry":
        ggml = ctypes.CDLL(f"{folder}/libggml.so")
        compute(ggml, [call(ggml, "backend_init_by_name", c_char_p(name), None)
                       for name in (b"Vulkan0", b"CPU")])
        return
    base, backends = ctypes.CDLL(f"{folder}/libggml-base.so.0"), []
    for name, short in (("vulkan", "vk"), ("cpu", "cpu")):
        registry = call(ctypes.CDLL(f"{folder}/libggml-{name}.so"), f"backend_{short}_reg")
        device = call(base, "backend_reg_dev_get", registry, c_size_t(0))
        backends.append(call(base, "backend_dev_init", device, None))
    if way != "module":
        allocate(ctypes.CDLL(f"{way}/libggml-base.so"))
    compute(base, backends)


main(*sys.argv[1:])
