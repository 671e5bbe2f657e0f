-- The units of :source whose weights have a norm of at most :ratio (default 0.001) of their layer's
-- mean. :axis is that of the units: 0 in PyTorch, and -1 in TensorFlow, Keras and Flax.
-- A unit with no finite weight is listed too.
WITH kernels AS MATERIALIZED (
  SELECT file, tensor AS name, ref FROM variables(:source)
  WHERE role = 'model' AND coalesce(json_array_length(shape) > 1, true)),
units AS (
  SELECT k.file, k.name, s.position AS unit, s.l2, avg(s.l2) OVER (PARTITION BY k.file, k.name) AS mean
  FROM kernels k, tensor_axis_stats(k.ref, :axis) s)
SELECT file, name, unit, l2, mean FROM units WHERE coalesce(l2 <= coalesce(:ratio, 0.001) * mean, true)
UNION ALL
SELECT tensors_error(:source || ': it has no weights of two or more axes'), NULL, NULL, NULL, NULL
WHERE NOT EXISTS (SELECT * FROM kernels)
ORDER BY file, name COLLATE natural_order, unit;
