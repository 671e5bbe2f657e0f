-- Writes :base + scale * (model - :base), summed over :models, to :target, which is a copy of :base
-- in all else. '{"maths": 0.5, "rude": -1}' adds half of one fine-tune and takes another away.
-- Weights that some lack, or whose shapes or integers differ, are errors.
WITH pairs AS MATERIALIZED (
  SELECT d.name, b.ref AS base, b.dtype GLOB '*float*' AS is_float,
         CASE WHEN d.shape_a IS NOT d.shape_b OR b.role IS NOT t.role OR t.quantization NOT NULL
                   OR b.ref IS NULL OR (b.dtype GLOB '*float*') != (t.dtype GLOB '*float*')
                THEN tensors_error(format('%s and %s must both have %Q, unquantized and in one shape',
                                          :base, m.key, d.name))
              WHEN b.dtype GLOB '*float*' THEN tensor_mul(m.value, tensor_sub(t.ref, b.ref))
              ELSE tensor_mean(json_array(b.ref, t.ref)) END AS change
  FROM json_each(:models) m, tensor_diff(:base, m.key) d
       LEFT JOIN tensors(:base) b ON b.name = d.name LEFT JOIN tensors(m.key) t ON t.name = d.name_b
  WHERE 'model' IN (d.role, t.role)),
sums AS (
  SELECT name, base, is_float, count(*) AS n, tensor_mean(json_group_array(change)) AS mean
  FROM pairs GROUP BY name)
SELECT iif(count(*) = 0, tensors_error(':models must give one or more models with weights, each a number'),
           tensor_patch(:target, :base, json_group_object(
             name, iif(is_float, tensor_add(base, tensor_mul(n, mean)), mean)))) AS written
FROM sums;
