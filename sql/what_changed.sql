-- The weights that differ between :a and :b, the most changed first.
SELECT variable, status, differing, max_abs, relative
FROM tensor_diff(:a, :b)
WHERE role = 'model' AND status != 'same'
ORDER BY relative DESC, 1;
