-- The norm of each weight in each checkpoint of :source. One that is damaged has a row that says so.
-- Checkpoints with no number are left out. To have none with a number, or two of one, is an error.
WITH run AS MATERIALIZED (SELECT file, number, error FROM checkpoints(:source) WHERE number IS NOT NULL),
sound AS MATERIALIZED (SELECT * FROM run WHERE error IS NULL)
SELECT NULL AS number, tensors_error(:source || iif(count(*), ': two of its checkpoints have the same number',
                                                    ': none of its checkpoints has a number')) AS variable,
       NULL AS l2
FROM run HAVING count(*) = 0 OR count(DISTINCT number) < count(*)
UNION ALL
SELECT number, 'skipped: ' || error, NULL FROM run WHERE error IS NOT NULL
UNION ALL
SELECT c.number, s.variable, s.l2 FROM sound c, tensor_stats(c.file) s WHERE s.role = 'model'
ORDER BY 1, 2;
