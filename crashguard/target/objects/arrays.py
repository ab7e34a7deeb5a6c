"""The shape and element type of NumPy arrays, PyTorch tensors and memoryviews."""

import struct
from functools import reduce
from itertools import pairwise
from operator import mul  # `math.prod` would load a shared library at every crash.

from crashguard.target.objects.heap import Object, require

MAX_DIMENSIONS = 64

_TENSOR_LAYOUTS = ("torch._C.TensorBase", "torch._C._TensorBase")
LAYOUTS = ("numpy.ndarray", "memoryview", *_TENSOR_LAYOUTS)

_C_CONTIGUOUS, _F_CONTIGUOUS = 1, 2
_ALIASES = {"longlong": "int64", "ulonglong": "uint64", "intc": "int32", "uintc": "uint32"}

# A c10::TensorImpl from its `sizes_and_strides_` on (c10/core/TensorImpl.h): the number of dimensions,
# five sizes and five strides or else a pointer to them, offset, elements, type, device and bit fields.
_TENSOR_TAIL = struct.Struct("N10qqqH3sBB")
_INLINE_SIZES = 5
_HAS_CUSTOM_SIZES = 8  # Nested, symbolic or answered by Python code: the sizes here are not the tensor's.
_TENSOR_HEAD_WORDS = 16
_TENSOR_TYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"))),
    **{8: "complex32", 9: "complex64", 10: "complex128", 11: "bool", 12: "qint8", 13: "quint8", 14: "qint32"},
    **{15: "bfloat16", 23: "float8_e5m2", 24: "float8_e4m3fn", 27: "uint16", 28: "uint32", 29: "uint64"},
}

Array = tuple[list[int], str | None]  # The shape and the element type.


def array(value: Object) -> Array:
    """Of an object with one of the LAYOUTS."""
    if value.is_a("memoryview"):
        return _memoryview(value)
    return _ndarray(value) if value.is_a("numpy.ndarray") else _tensor(value)


def data_and_base(ndarray: Object) -> tuple[int, Object | None]:
    """The address of an ndarray's first element, and the object that is meant to keep it valid."""
    data, *_, base = ndarray.heap.memory.words(ndarray.address + ndarray.heap.layout.object_head, 5)
    return data, ndarray.heap.object_or_none(base)


def _numbers(value: Object, address: int, count: int, size: int | None = None) -> list[int]:
    require(0 <= count <= MAX_DIMENSIONS, "a number of dimensions")
    size = size or value.heap.word
    return [value.heap.memory.integer(address + index * size, size, signed=True) for index in range(count)]


def _memoryview(view: Object) -> Array:
    layout = view.heap.layout
    require(not view.integer(layout.view_flags, 4) & layout.view_released_bit, "a view that is not released")
    shape = _numbers(view, view.address + layout.view_shape, view.integer(layout.view_dimensions, 4))
    size = reduce(mul, shape, 1) * view.integer(layout.view_item_size)
    require(min(shape, default=0) >= 0 and size == view.integer(layout.view_bytes), "a view's shape")
    form = view.heap.memory.read_up_to(view.integer(layout.view_format), 16).partition(b"\0")[0]
    return shape, form.decode() if form.lstrip(b"@=<>!").isalnum() and len(form) < 8 else None


def _ndarray(value: Object) -> Array:
    """PyArrayObject_fields is the same in NumPy 1 and 2 (numpy/ndarraytypes.h). Each int fills a word."""
    heap = value.heap
    _, count, sizes, steps, _, descr, flags = heap.memory.words(value.address + heap.layout.object_head, 7)
    count &= 0xFFFFFFFF
    require(steps == sizes + count * heap.word, "an array's dimensions")  # NumPy allocates them as one block.
    shape, strides = _numbers(value, sizes, count), _numbers(value, steps, count)
    require(min(shape, default=0) >= 0 and reduce(mul, shape, 1) < 1 << 8 * heap.word - 1, "an array's shape")
    if flags & (_C_CONTIGUOUS | _F_CONTIGUOUS) and all(shape):
        axes = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]
        axes = axes[::-1] if flags & _C_CONTIGUOUS else axes
        require(all(a[0] * a[1] == b[1] for a, b in pairwise(axes)), "an array's strides")
    return shape, _numpy_type(heap.object_at(descr))


def _numpy_type(descr: Object) -> str | None:
    """PyArray_Descr has `typeobj`, and then the characters `kind`, `type` and `byteorder`."""
    head = descr.expect("numpy.dtype").object_head
    byte_order = descr.integer(head + descr.heap.word + 2, 1)
    name = descr.heap.type_at(descr.integer(head)).name.rstrip("_")
    return _ALIASES.get(name, name) + (" big-endian" if byte_order == ord(">") else "")


def _tensor(tensor: Object) -> Array:
    """PyTorch promises no layout, so a tensor must prove this one.

    Its TensorImpl must point back at it, just before the sizes, and their product must be its element count.
    """
    memory, head = tensor.heap.memory, tensor.heap.layout.object_head
    first, second = memory.words(tensor.address + head, 2)  # Older releases have a flag before the pointer.
    at = _back_pointer(tensor, first) or _back_pointer(tensor, second)
    require(at, "a tensor")
    count, *sizes, _, elements, kind, _, _, bits = _TENSOR_TAIL.unpack(
        memory.read(at + memory.word, _TENSOR_TAIL.size)
    )
    shape = sizes[:count] if count <= _INLINE_SIZES else _numbers(tensor, sizes[0], count, 8)
    require(not bits & _HAS_CUSTOM_SIZES, "a tensor with plain sizes")
    require(min(shape, default=0) >= 0 and reduce(mul, shape, 1) == elements, "a tensor's shape")
    return shape, _TENSOR_TYPES.get(kind)


def _back_pointer(tensor: Object, impl: int) -> int:
    """Where near its start `impl` holds the tensor's address, perhaps with an ownership bit. Else 0."""
    word = tensor.heap.word
    held = tensor.heap.memory.words_between(impl, impl + _TENSOR_HEAD_WORDS * word)
    return next((impl + at * word for at, value in enumerate(held) if value & ~1 == tensor.address), 0)
