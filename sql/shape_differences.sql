-- The names, shapes and dtypes that differ between :a and :b, as when a restore fails.
-- It reads no values, which asking for `status` would.
SELECT coalesce(variable, name) AS name, role, dtype_a, shape_a, dtype_b, shape_b
FROM tensor_diff(:a, :b)
WHERE shape_a IS NOT shape_b OR dtype_a IS NOT dtype_b
ORDER BY role, 1;
