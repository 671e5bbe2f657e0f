-- The norm of each weight in each checkpoint of :source.
SELECT c.number, s.variable, s.l2
FROM checkpoints(:source) c, tensor_stats(c.file) s
WHERE c.error IS NULL AND s.role = 'model'
ORDER BY 1, 2;
