-- The error of each tensor of the quantized model :b against its original :a, the worst first.
SELECT name, dtype_b AS dtype, relative, max_abs, cosine
FROM tensor_diff(:a, :b)
WHERE status = 'retyped'
ORDER BY relative DESC;
