-- Writes the mean of the last :count checkpoints of :source (default 3) to :target.
-- Dtypes are kept, and counters come from the last. A tensor that some of them lack is an error.
WITH last AS MATERIALIZED (
  SELECT file FROM checkpoints(:source) ORDER BY number DESC LIMIT coalesce(:count, 3))
SELECT tensor_write(:target, json_group_object(name, mean)) AS written
FROM (SELECT t.name, iif(count(*) = (SELECT count(*) FROM last),
                         tensor_mean(json_group_array(t.ref)), NULL) AS mean
      FROM last, tensors(last.file) t
      GROUP BY t.name);
