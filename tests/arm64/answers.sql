-- Every table over every fixture. Reals are shown bit for bit, since printing them varies.
SELECT file, format, tensors, bytes, error, metadata FROM checkpoints('**');
SELECT *, hash, role, hex(sha3(npy)), hex(sha3(proto)) FROM tensors('**');
SELECT * FROM slices('**');
SELECT * FROM variables('**');
SELECT * FROM tensor_check('**');
SELECT name, nans, infs, zeros, hex(ieee754_to_blob(min)), hex(ieee754_to_blob(max)),
       hex(ieee754_to_blob(mean)), hex(ieee754_to_blob(std)), hex(ieee754_to_blob(l2))
FROM tensor_stats('**') WHERE dtype NOT LIKE 'complex%';
SELECT name, format('%.9e', l2) FROM tensor_stats('**') WHERE dtype LIKE 'complex%';
SELECT name, name_b, status, differing, hex(ieee754_to_blob(relative)), hex(ieee754_to_blob(cosine))
FROM tensor_diff('keras3/run/ckpt-5', 'keras3/tuned');
SELECT indices, hex(value) FROM tensor_values('v2/dtypes', 'strings');

-- Tensors large enough for the vector kernels and for threads.
CREATE TABLE large AS
SELECT dtype.value AS name, tensor_cast(tensor_concat(json_group_array(ref), 0), dtype.value) AS ref
FROM generate_series(1, 2000), tensors('gguf/f16.gguf'), json_each('["float32", "bfloat16", "float8_e5m2"]') dtype
GROUP BY 1;
SELECT tensor_write(value, (SELECT json_group_object(name, ref) FROM large WHERE value != 'out.npz' OR name = 'float32'))
FROM json_each('["out", "out.safetensors", "out.npz"]');
SELECT file, name, hash, hex(ieee754_to_blob(mean)), hex(ieee754_to_blob(std)) FROM tensor_stats('out*');
SELECT b.name, hex(ieee754_to_blob(d.l2)), hex(ieee754_to_blob(d.cosine)), d.differing
FROM tensors('out.npz') a, tensors('out') b, tensor_diff(a.ref, b.ref) d;
SELECT count FROM tensor_histogram('out.npz');

-- Each family of kernels, on casts of one of those tensors.
CREATE TABLE casts AS
SELECT value AS dtype, tensor_cast(ref, value) AS ref, tensor_cast(first, value) AS other
FROM (SELECT ref, (SELECT ref FROM tensors('out') WHERE name = 'float8_e5m2') AS first FROM tensors('out.npz')),
     json_each('["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "int8", "int64", "complex64"]');
SELECT c.dtype, hash, zeros, hex(ieee754_to_blob(min)), hex(ieee754_to_blob(mean)), hex(ieee754_to_blob(std))
FROM casts c, tensor_stats(c.ref);
SELECT dtype, differing, hex(ieee754_to_blob(max_abs)), hex(ieee754_to_blob(l2)), hex(ieee754_to_blob(cosine))
FROM casts, tensor_diff(ref, other);
SELECT c.dtype, hash FROM casts c, tensors(tensor_mean(json_array(c.ref, other))) WHERE c.dtype NOT LIKE 'int%';
SELECT dtype, group_concat(count) FROM casts, tensor_histogram(ref, 40) GROUP BY 1;
