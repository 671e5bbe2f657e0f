-- The error of each tensor of the quantized model :b against its original :a, the worst first.
-- One whose values can't be decoded comes last, with NULLs.
SELECT name, dtype_b AS dtype, relative, max_abs, cosine
FROM tensor_diff(:a, :b)
WHERE status IN ('retyped', 'changed', 'unknown')
ORDER BY relative DESC;
