-- The first checkpoint in :source with a NaN or an Inf, and the first such element of each tensor.
-- Later checkpoints are not read. An earlier one that is damaged has a row that says it was skipped.
-- An Inf in a single value of role `other`, such as Lightning's best score so far, doesn't count.
-- Checkpoints with no number are left out. To have none with a number, or two of one, is an error.
WITH run AS MATERIALIZED (
  SELECT file, number, error FROM checkpoints(:source) WHERE number IS NOT NULL
  ORDER BY number LIMIT -1),  -- without a LIMIT, SQLite may drop the order
first_bad AS MATERIALIZED (
  SELECT file, number FROM run
  WHERE iif(error IS NULL, EXISTS (SELECT 1 FROM tensor_stats(run.file)
                                   WHERE nans OR infs AND (role IS NOT 'other' OR elements > 1)), false)
  LIMIT 1)
SELECT NULL AS file, tensors_error(:source || iif(count(*), ': two of its checkpoints have the same number',
                                                  ': none of its checkpoints has a number')) AS name,
       NULL AS nans, NULL AS infs, NULL AS first_at
FROM run HAVING count(*) = 0 OR count(DISTINCT number) < count(*)
UNION ALL
SELECT file, 'skipped: ' || error, NULL, NULL, NULL
FROM run WHERE error IS NOT NULL AND NOT EXISTS (SELECT 1 FROM first_bad WHERE first_bad.number < run.number)
UNION ALL
SELECT s.file, coalesce(s.variable, s.name), s.nans, s.infs,
       (SELECT indices FROM tensor_values(s.ref) WHERE kind != 'finite' LIMIT 1)
FROM first_bad, tensor_stats(first_bad.file) s
WHERE s.nans OR s.infs AND (s.role IS NOT 'other' OR s.elements > 1);
