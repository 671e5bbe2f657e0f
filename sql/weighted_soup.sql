-- Writes the weighted mean of :models, such as '{"a": 0.7, "b": 0.3}', to :target, which is a copy
-- of the first in all else. Weights that some lack, or whose shapes or integers differ, are errors.
WITH models AS MATERIALIZED (
  SELECT key AS file, value * count(*) OVER () / total(value) OVER () AS factor FROM json_each(:models)),
means AS (
  SELECT t.name,
         iif(count(*) = (SELECT count(*) FROM models),
             tensor_mean(json_group_array(iif(t.dtype GLOB '*float*', tensor_mul(t.ref, m.factor), t.ref))),
             tensors_error(format('not all of the models have the weight %Q', t.name))) AS ref
  FROM models m, tensors(m.file) t
  WHERE t.role = 'model'
  GROUP BY t.name)
SELECT CASE WHEN total(type IN ('integer', 'real')) < count(*) OR total(value) = 0
              THEN tensors_error(':models must give each model a number, and their sum must not be 0')
            ELSE tensor_patch(:target, (SELECT key FROM json_each(:models) LIMIT 1),
                              (SELECT json_group_object(name, ref) FROM means)) END AS written
FROM json_each(:models);
