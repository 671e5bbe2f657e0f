-- The channels of :source's weights, along :axis, whose largest magnitude is over :factor (default
-- 10) times that of their layer's median channel. A channel with a NaN or an Inf is listed too.
WITH kernels AS MATERIALIZED (
  SELECT file, tensor AS name, ref FROM variables(:source)
  WHERE role = 'model' AND coalesce(json_array_length(shape) > 1, true)),
channels AS (
  SELECT k.file, k.name, s.position AS channel, max(-s.min, s.max) AS peak, s.nans + s.infs AS spoilt,
         ntile(2) OVER (PARTITION BY k.file, k.name ORDER BY max(-s.min, s.max)) AS half
  FROM kernels k, tensor_axis_stats(k.ref, :axis) s),
compared AS (
  SELECT *, max(peak) FILTER (WHERE half = 1) OVER (PARTITION BY file, name) AS median FROM channels)
SELECT file, name, channel, peak, median FROM compared WHERE spoilt OR peak > coalesce(:factor, 10) * median
UNION ALL
SELECT tensors_error(:source || ': it has no weights of two or more axes'), NULL, NULL, NULL, NULL
WHERE NOT EXISTS (SELECT * FROM kernels)
ORDER BY file, name COLLATE natural_order, channel;
