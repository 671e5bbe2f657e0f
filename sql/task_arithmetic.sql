-- Writes :base + scale * (model - :base), summed over :models, to :target, which is a copy of :base
-- in all else. '{"maths": 0.5, "rude": -1}' adds half of one fine-tune and takes another away.
-- Weights that some lack, or whose shapes or integers differ, are errors.
WITH models(file, scale, is_base) AS (
  SELECT :base, 0, true UNION ALL SELECT key, value, false FROM json_each(:models)),
weights AS (
  SELECT t.name, t.shape, t.ref, t.dtype GLOB '*float*' AS is_float, m.scale, m.is_base,
         first_value(t.ref) OVER (PARTITION BY t.name ORDER BY m.is_base DESC) AS base
  FROM models m, tensors(m.file) t
  WHERE t.role = 'model'),
sums AS (
  SELECT name,
         CASE WHEN count(*) != (SELECT count(*) FROM models) OR min(shape) != max(shape)
                THEN tensors_error(format('not all of the models have the weight %Q, in one shape', name))
              WHEN NOT min(is_float) THEN tensor_mean(json_group_array(ref))
              ELSE tensor_add(base, tensor_mul(count(*) - 1, tensor_mean(
                     json_group_array(tensor_mul(scale, tensor_sub(ref, base)))
                       FILTER (WHERE is_float AND NOT is_base)))) END AS ref
  FROM weights
  GROUP BY name)
SELECT tensor_patch(:target, :base, json_group_object(name, ref)) AS written FROM sums;
