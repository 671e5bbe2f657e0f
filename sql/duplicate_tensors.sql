-- Tensors that are stored more than once in :source, such as 'run/*', and the room that takes.
SELECT min(coalesce(variable, name)) AS name, dtype, shape, count(*) AS copies,
       count(DISTINCT file) AS files, (count(*) - 1) * bytes AS spare_bytes
FROM tensors(:source)
WHERE hash IS NOT NULL
GROUP BY hash, dtype, shape, quantization
HAVING copies > 1
ORDER BY spare_bytes DESC, 1;
