-- What loading the pickles beneath :source would import, beyond what torch.load allows with
-- weights_only. A file that can't be read is a row with an error. No rows: there is nothing else.
WITH
  module AS (SELECT value FROM json_each('["torch", "torch.cuda", "torch.sparse", "torch.cuda.sparse"]')),
  type AS (SELECT value FROM json_each('["BFloat16", "Bool", "Byte", "Char", "ComplexDouble",
    "ComplexFloat", "Double", "Float", "Half", "Int", "Long", "QInt32", "QInt8", "QUInt2x4", "QUInt4x2",
    "QUInt8", "Short"]')),
  safe(name) AS (
    SELECT m.value || '.' || t.value || k.value FROM module m, type t, json_each('["Storage", "Tensor"]') k
    UNION ALL
    SELECT 'torch._utils._rebuild_' || value FROM json_each('["device_tensor_from_cpu_tensor",
      "device_tensor_from_numpy", "meta_tensor_no_storage", "nested_tensor", "parameter",
      "parameter_with_state", "qtensor", "sparse_tensor", "tensor", "tensor_v2", "tensor_v3",
      "wrapper_subclass"]')
    UNION ALL
    SELECT 'torch.' || value FROM json_each('["Size", "Tensor", "device", "nn.parameter.Parameter",
      "_tensor._rebuild_from_type_v2", "serialization._get_layout", "storage.TypedStorage",
      "storage.UntypedStorage", "per_channel_affine", "per_channel_affine_float_qparams",
      "per_channel_symmetric", "per_tensor_affine", "per_tensor_symmetric", "bfloat16", "bits16",
      "bits1x8", "bits2x4", "bits4x2", "bits8", "bool", "complex128", "complex32", "complex64", "float16",
      "float32", "float64", "float4_e2m1fn_x2", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2",
      "float8_e5m2fnuz", "float8_e8m0fnu", "qint32", "qint8", "quint2x4", "quint4x2", "quint8"]')
    UNION ALL
    SELECT 'torch.' || k.value || bits.value
    FROM json_each('["int", "uint"]') k, json_each('[1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64]') bits
    UNION ALL
    SELECT value FROM json_each('["_codecs.encode", "collections.Counter", "collections.OrderedDict",
      "builtins.bytearray", "builtins.complex", "builtins.set",
      "__builtin__.bytearray", "__builtin__.complex", "__builtin__.set"]'))
SELECT c.file, g.value AS import, c.error
FROM checkpoints(:source, true) c LEFT JOIN json_each(c.metadata, '$.globals') g
WHERE c.error IS NOT NULL OR g.value NOT IN safe;
