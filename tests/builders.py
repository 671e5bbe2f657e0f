"""Files that the formats' libraries can't or won't write: compressed, big-endian, huge, or wrong."""

import json
import struct
import zipfile
from pathlib import Path

import numpy as np

TF_DTYPES = {"float32": 1, "float64": 2, "int32": 3, "int16": 5, "complex64": 8, "int64": 9}


def varint(number):
    number &= 2**64 - 1
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def crc_table():
    for value in range(256):
        for _ in range(8):
            value = value >> 1 ^ 0x82f63b78 * (value & 1)
        yield value


CRC_TABLE = list(crc_table())


def crc32c(data):
    crc = 0xffffffff
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xffffffff


def masked_crc(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xa282ead8) & 0xffffffff)


def snappy_literal(data):
    return varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data


def sorted_table(entries, compress=None, per_block=3):
    file = bytearray()

    def add_block(items):
        body, restarts = b"", []
        for key, value in items:
            restarts.append(len(body))
            body += b"\0" + varint(len(key)) + varint(len(value)) + key + value
        body += np.array([*(restarts or [0]), len(restarts) or 1], "<u4").tobytes()
        stored = compress(body) + b"\1" if compress else body + b"\0"
        handle = varint(len(file)) + varint(len(stored) - 1)
        file.extend(stored + masked_crc(stored))
        return handle

    items = sorted(entries.items())
    blocks = [items[at:at + per_block] for at in range(0, len(items), per_block)]
    index = [(block[-1][0], add_block(block)) for block in blocks]
    handles = add_block([]) + add_block(index)
    return bytes(file) + handles.ljust(40, b"\0") + bytes.fromhex("57fb808b247547db")


def shape_message(shape):
    return b"".join(field(2, field(1, int(size))) for size in shape)


def slice_message(start, shape):
    return b"".join(field(1, field(1, int(at)) + field(2, int(size)))
                    for at, size in zip(start, shape))


def slice_key(name, start, shape):
    def ordered(number):
        size = next(n for n in range(1, 10) if number < 1 << 7 * n - 1)
        return (number ^ (1 << size) - 1 << 7 * size).to_bytes(size, "big")

    rank = bytes([1, len(shape)]) if len(shape) else b"\0"
    return b"\0" + name.encode() + b"\0\1" + rank + b"".join(
        ordered(int(at)) + ordered(int(size)) for at, size in zip(start, shape))


def whole(array):
    return array.shape, [((0,) * array.ndim, array)]


def bundle_entry(array, shard, offset, data):
    return (field(1, TF_DTYPES[array.dtype.name]) + field(2, shape_message(array.shape))
            + field(3, shard) + field(4, offset) + field(5, len(data)) + b"\x35" + masked_crc(data))


def write_index(prefix, entries, shards, header=b"", **options):
    entries = {b"": field(1, len(shards)) + header + field(3, field(1, 1))} | entries
    Path(f"{prefix}.index").write_bytes(sorted_table(entries, **options))
    for number, data in enumerate(shards):
        Path(f"{prefix}.data-{number:05}-of-{len(shards):05}").write_bytes(data)


def write_v2(prefix, tensors, shards=1, big_endian=False, **options):
    """`tensors` maps each name to an array, or to a shape and a list of (start, array)."""
    entries, files = {}, [bytearray() for _ in range(shards)]

    def store(key, array):
        data = (array.byteswap() if big_endian else array).tobytes()
        shard = len(entries) % shards
        entries[key] = bundle_entry(array, shard, len(files[shard]), data)
        files[shard] += data

    for name, tensor in tensors.items():
        if isinstance(tensor, np.ndarray):
            store(name.encode(), tensor)
            continue
        shape, parts = tensor
        for start, array in parts:
            store(slice_key(name, start, array.shape), array)
        entries[name.encode()] = (
            field(1, TF_DTYPES[parts[0][1].dtype.name]) + field(2, shape_message(shape))
            + b"".join(field(7, slice_message(start, array.shape)) for start, array in parts))
    write_index(prefix, entries, files, field(2, int(big_endian)), **options)


def typed_values(array):
    if array.dtype.kind == "i":
        return field(10 if array.itemsize == 8 else 7, b"".join(map(varint, array.ravel().tolist())))
    return field({"float32": 5, "float64": 6, "complex64": 9}[array.dtype.name], array.tobytes())


def write_v1(path, tensors, encode=typed_values, **options):
    entries, meta = {}, b""
    for name, tensor in tensors.items():
        shape, parts = whole(tensor) if isinstance(tensor, np.ndarray) else tensor
        places = [slice_message(start, array.shape) for start, array in parts]
        meta += field(1, field(1, name) + field(2, shape_message(shape))
                      + field(3, TF_DTYPES[parts[0][1].dtype.name])
                      + b"".join(field(4, place) for place in places))
        for (start, array), place in zip(parts, places):
            entries[slice_key(name, start, array.shape)] = field(
                2, field(1, name) + field(2, place) + field(3, encode(array)))
    Path(path).write_bytes(sorted_table({b"": field(1, meta)} | entries, **options))


def write_object_graph(prefix, nodes, tensors, names={}):
    """Each node is (children by name, key of its value or None). `names` has variables' by key."""
    graph = b"".join(field(1, b"".join(
        field(1, field(1, child) + field(2, name)) for name, child in children.items())
        + (field(2, field(1, "VARIABLE_VALUE") + field(2, names.get(key, "")) + field(3, key))
           if key else b""))
        for children, key in nodes)
    fixed_length = struct.pack("<I", len(graph))
    tail = masked_crc(fixed_length) + graph
    data = bytearray(varint(len(graph)) + tail)
    entries = {b"_CHECKPOINTABLE_OBJECT_GRAPH": field(1, 7) + field(2, b"") + field(5, len(data))
               + b"\x35" + masked_crc(fixed_length + tail)}
    for name, array in tensors.items():
        entries[name.encode()] = bundle_entry(array, 0, len(data), array.tobytes())
        data += array.tobytes()
    write_index(prefix, entries, [data], per_block=1000)


def random_partition(random, array, cuts):
    """Boxes that need not form a grid, in no order."""
    parts = [((0,) * array.ndim, array)]
    for _ in range(cuts):
        start, part = parts.pop(random.integers(len(parts)))
        axis = random.integers(array.ndim)
        if part.shape[axis] < 2:
            parts.append((start, part))
            continue
        at = int(random.integers(1, part.shape[axis]))
        first, second = np.split(part, [at], axis)
        parts += [(start, first), (tuple(s + at * (i == axis) for i, s in enumerate(start)), second)]
    return array.shape, [parts[i] for i in random.permutation(len(parts))]


def safetensors_bytes(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def write_sparse_safetensors(path, shape, count=1):
    """float32 zeros that take no room on the disk."""
    size = 4 * int(np.prod(shape))
    with open(path, "wb") as file:
        file.write(safetensors_bytes({f"w{i}": {"dtype": "F32", "shape": shape, "data_offsets":
                                                [i * size, (i + 1) * size]} for i in range(count)}))
        file.truncate(file.tell() + count * size)


def gguf_string(text):
    return struct.pack("<Q", len(text)) + text.encode()


def gguf_bytes(tensors=(), pairs=(), data=b"", version=3):
    """Tensors are (name, dimensions, type, offset); pairs are (key, type, encoded value)."""
    head = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(pairs))
    head += b"".join(gguf_string(key) + struct.pack("<I", kind) + value for key, kind, value in pairs)
    for name, dims, kind, offset in tensors:
        head += gguf_string(name) + struct.pack(f"<I{len(dims)}QIQ", len(dims), *dims, kind, offset)
    return head + bytes(-len(head) % 32) + data


def pickled_string(text):
    return b"X" + struct.pack("<I", len(text.encode())) + text.encode()


def pickled_tensor(shape, strides, elements=4, offset=0):
    def numbers(values):
        return b"(" + b"".join(b"\x8a\x08" + struct.pack("<q", value) for value in values)

    storage = (b"(" + pickled_string("storage") + b"ctorch\nFloatStorage\n" + pickled_string("0")
               + pickled_string("cpu") + numbers([elements])[1:] + b"tQ")
    return (b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + numbers([offset])[1:]
            + numbers(shape) + b"t" + numbers(strides) + b"t\x89}tR")


def write_torch(path, pickle, storage=np.arange(4, dtype="<f4").tobytes(), **members):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02" + pickle + b".")
        archive.writestr("archive/data/0", storage)
        for name, data in members.items():
            archive.writestr(f"archive/{name}", data)


def onnx_external(location, **settings):
    entries = b"".join(field(13, field(1, key) + field(2, str(value)))
                       for key, value in {"location": location, **settings}.items())
    tensor = field(1, 2) + field(2, 1) + field(8, "w") + entries + field(14, 1)
    return field(1, 8) + field(7, field(5, tensor)) + field(8, field(2, 17))


def save(path, **tensors):
    """Replaces `path`, at once, with a safetensors file of float32 values."""
    header, data = {}, bytearray()
    for name, values in tensors.items():
        array = np.array(values, "<f4")
        header[name] = {"dtype": "F32", "shape": array.shape,
                        "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(f"{path}~").write_bytes(safetensors_bytes(header, data))
    Path(f"{path}~").replace(path)
