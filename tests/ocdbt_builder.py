"""OCDBT trees that TensorStore would never write. Nothing is compressed unless a test says so."""

import struct

from builders import crc32c, varint

MANIFEST, NODE = 0x0CDB3A2A, 0x0CDB20DE
LARGEST_INLINE = 400


def column(numbers):
    return b"".join(map(varint, numbers))


def framed(magic, body, method=0, version=0):
    head = struct.pack(">I", magic) + struct.pack("<QBB", len(body) + 18, version, method)
    return head + body + struct.pack("<I", crc32c(head + body))


def sizes(texts):
    """Their count, and that none shares a prefix with the one before."""
    return varint(len(texts)) + bytes(max(len(texts) - 1, 0)) + column(map(len, texts))


def file_table(*paths):
    return sizes(paths) + bytes(len(paths)) + b"".join(paths)


def leaf(values, path=b"values"):
    """A value is bytes, or its offset and size in the file at `path`."""
    inline = [value for value in values.values() if isinstance(value, bytes)]
    offsets = [value[0] for value in values.values() if isinstance(value, tuple)]
    return framed(NODE, b"".join([
        b"\0", file_table(path), sizes(list(values)), *values,
        column(len(value) if isinstance(value, bytes) else value[1] for value in values.values()),
        column(isinstance(value, tuple) for value in values.values()),
        bytes(len(offsets)), column(offsets), *inline]))


def places(nodes):
    """Each node is an offset and a size in the first file of the table."""
    return bytes(len(nodes)) + column(offset for offset, _ in nodes) + column(size for _, size in nodes)


def interior(height, children):
    """Each child has its key as the prefix of all its own."""
    return framed(NODE, b"".join([
        bytes([height]), file_table(b"nodes"), sizes(list(children)), column(map(len, children)), *children,
        places(list(children.values())), bytes(3 * len(children))]))


def manifest(root, height=0, path=b"nodes", kind=0):
    configuration = bytes(16) + column([kind, LARGEST_INLINE, 1 << 20]) + b"\4\0"
    versions = column([1, 1]) + bytes([height]) + places([root]) + bytes(12)
    return framed(MANIFEST, configuration + file_table(path) + versions)


def files_of(keys):
    """A sound tree of two levels."""
    data, values = b"", {}
    for key, value in sorted(keys.items()):
        is_inline = len(value) <= LARGEST_INLINE
        values[key] = value if is_inline else (len(data), len(value))
        data += b"" if is_inline else value
    bottom = leaf(values)
    top = interior(1, {b"": (0, len(bottom))})
    return {"manifest.ocdbt": manifest((len(bottom), len(top)), 1), "nodes": bottom + top, "values": data}
