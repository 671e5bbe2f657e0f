-- The ten largest tensors of :source.
SELECT coalesce(variable, name) AS name, dtype, shape, bytes
FROM tensors(:source)
ORDER BY bytes DESC, 1
LIMIT 10;
