-- The first checkpoint in :source with a NaN or an Inf, and the first such element of each tensor.
-- Later checkpoints are not read.
WITH first_bad AS MATERIALIZED (
  SELECT c.file
  FROM checkpoints(:source) c
  WHERE c.error IS NULL AND EXISTS (SELECT 1 FROM tensor_stats(c.file) WHERE nans + infs > 0)
  LIMIT 1)
SELECT s.file, coalesce(s.variable, s.name) AS name, s.nans, s.infs,
       (SELECT indices FROM tensor_values(s.ref) WHERE kind != 'finite' LIMIT 1) AS first_at
FROM first_bad, tensor_stats(first_bad.file) s
WHERE s.nans + s.infs > 0;
