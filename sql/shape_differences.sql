-- The names, shapes and dtypes that differ between :a and :b, as when a restore fails.
-- TensorFlow restores an object-based checkpoint by `path`, whatever its variables are named.
-- It reads no values, which asking for `status` would.
SELECT coalesce(variable, name) AS name, role, dtype_a, shape_a, dtype_b, shape_b,
  iif(shape_a IS NULL, (SELECT path FROM variables(:b) WHERE tensor = d.name),
                       (SELECT path FROM variables(:a) WHERE tensor = d.name)) AS path
FROM tensor_diff(:a, :b, 'path') AS d
WHERE shape_a IS NOT shape_b OR dtype_a IS NOT dtype_b
ORDER BY role, 1, path;
