-- Writes the mean of the last :count checkpoints of :source (default 3) to :target. Dtypes are kept.
-- What is no weight, such as a counter, a random state or a hash table, comes from the last.
-- Too few numbered checkpoints, two of one number, a damaged one among the last, and a weight that
-- some lack, are errors.
WITH ranked AS MATERIALIZED (
  SELECT file, rank() OVER (ORDER BY number DESC) AS age
  FROM checkpoints(:source) WHERE number IS NOT NULL),
last AS MATERIALIZED (SELECT * FROM ranked WHERE age <= coalesce(:count, 3) + 0),
means AS (
  SELECT t.name, min(last.age) AS age,  -- with min(), t.ref and t.role are the latest's
         CASE WHEN t.role = 'other' OR (t.role = 'optimizer' AND t.dtype NOT GLOB '*float*')
                THEN iif(min(last.age) = 1, t.ref, NULL)
              WHEN count(*) = (SELECT count(*) FROM last) THEN tensor_mean(json_group_array(t.ref))
              ELSE tensors_error(format('not all of the checkpoints have %Q', t.name)) END AS ref
  FROM last, tensors(last.file) t
  GROUP BY t.name)
SELECT CASE WHEN count(DISTINCT age) < count(*)
              THEN tensors_error(:source || ': two of its last checkpoints have the same number')
            WHEN count(*) < coalesce(:count, 3) + 0
              THEN tensors_error(format('%s: it has %d numbered checkpoints, too few for a :count of %s',
                                        :source, count(*), coalesce(:count, 3)))
            ELSE tensor_write(:target, (SELECT json_group_object(name, ref) FROM means
                                        WHERE ref IS NOT NULL)) END AS written
FROM last;
