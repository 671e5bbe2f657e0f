-- Writes the weighted mean of :models, such as '{"a": 0.7, "b": 0.3}', to :target, which is a copy
-- of the first in all else. Weights that some lack, or whose shapes or integers differ, are errors.
WITH models AS MATERIALIZED (
  SELECT key AS file, first_value(key) OVER () AS first,
         value * count(*) OVER () / total(value) OVER () AS factor
  FROM json_each(:models)),
means AS (
  SELECT d.name, tensor_mean(json_group_array(
           CASE WHEN d.shape_a IS NOT d.shape_b OR d.role IS NOT t.role OR t.quantization NOT NULL
                  THEN tensors_error(format('%s and %s must both have %Q, unquantized and in one shape',
                                            m.first, m.file, d.name))
                WHEN t.dtype GLOB '*float*' THEN tensor_mul(t.ref, m.factor)
                ELSE t.ref END)) AS ref
  FROM models m, tensor_diff(m.first, m.file) d LEFT JOIN tensors(m.file) t ON t.name = d.name_b
  WHERE 'model' IN (d.role, t.role)
  GROUP BY d.name)
SELECT iif(total(type IN ('integer', 'real')) < count(*) OR total(value) = 0,
           tensors_error(':models must give each model a number, and their sum must not be 0'),
           tensor_patch(:target, (SELECT first FROM models),
                        (SELECT json_group_object(name, ref) FROM means))) AS written
FROM json_each(:models);
