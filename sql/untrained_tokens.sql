-- The rows of the embedding :name in :source whose norm is at most :ratio (default 0.1) of the
-- median row's. A row with no finite value is listed too.
WITH tokens AS MATERIALIZED (
  SELECT position AS token, l2, ntile(2) OVER (ORDER BY l2) AS half
  FROM tensor_axis_stats((
    SELECT iif(count(*) = 1, ref, tensors_error(format('%s: it has no one matrix %Q', :source, :name)))
    FROM variables(:source) WHERE :name IN (name, tensor) AND shape_match(shape, '[*, *]')), 0))
SELECT token, l2, median
FROM tokens, (SELECT max(l2) AS median FROM tokens WHERE half = 1)
WHERE coalesce(l2 <= coalesce(:ratio, 0.1) * median, true)
ORDER BY token;
