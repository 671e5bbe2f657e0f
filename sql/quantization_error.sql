-- The error of each tensor of the quantized model :b against its original :a, the worst first.
-- One that can't be compared comes last, with NULLs, and its status says why.
SELECT name, dtype_b AS dtype, relative, max_abs, cosine, status
FROM tensor_diff(:a, :b)
ORDER BY relative DESC, name;
