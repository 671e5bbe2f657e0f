-- Writes all but the optimizer of :source to :target, with float32 as bfloat16.
-- In a quantized model, the parts of its weights and all other scales stay as they are.
WITH kept AS MATERIALIZED (
  SELECT name, dtype, ref, quantization IS NOT NULL AS is_part,
         coalesce(variable, name) GLOB '*scale*' AS is_scale,
         dtype GLOB '*int[48]' OR dtype GLOB 'float[48]_*' AS is_narrow
  FROM tensors(:source) WHERE role != 'optimizer'),
model AS (SELECT max(is_part OR is_narrow) AS is_quantized FROM kept)
SELECT tensor_write(:target, json_group_object(
         name, iif(dtype = 'float32' AND NOT is_part AND NOT (is_scale AND is_quantized),
                   tensor_cast(ref, 'bfloat16'), ref))) AS written
FROM kept, model;
