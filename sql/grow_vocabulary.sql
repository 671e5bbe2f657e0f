-- Writes to :target a copy of :base, a Hugging Face folder, with room for :size tokens. Each new row
-- of its embeddings and its head is the mean of the old rows.
WITH config AS MATERIALIZED (
  SELECT coalesce(metadata ->> '$.config.text_config.vocab_size', metadata ->> '$.config.vocab_size') AS old,
         metadata -> '$.config' AS settings
  FROM checkpoints((SELECT file FROM tensors(:base)))),
by_token AS MATERIALIZED (
  SELECT name, dtype, shape, tensor_reshape(ref, json_array(old, -1)) AS matrix, :size - old AS added,
         iif(name LIKE '%logits_bias', '$[#-1]', '$[0]') AS axis  -- BART's is a single row
  FROM config, tensors(:base)
  WHERE role = 'model' AND shape ->> axis = old AND name NOT LIKE '%position%'
    -- Where another of the model's sizes is the same number, only the name tells.
    AND (NOT EXISTS (SELECT 1 FROM json_tree(settings) WHERE atom = old AND key NOT LIKE '%vocab%')
         OR (name NOT LIKE '%norm%' AND name NOT LIKE '%.dense.%' AND EXISTS (
               SELECT 1 FROM json_each('["embed", "wte", "shared.", "lm_head", "logits_bias", "predictions.bias", "predictions.decoder"]')
               WHERE instr(name, value))))),
grown AS (
  SELECT name, tensor_reshape(tensor_concat(json_array(matrix, tensor_cast(tensor_add(
           tensor_literal('0', 'float64', json_array(added, 1)),
           tensor_literal((SELECT json_group_array(mean) FROM tensor_axis_stats(matrix, 1)), 'float64')),
         dtype)), 0), json_set(shape, axis, -1)) AS ref
  FROM by_token)
SELECT CASE WHEN (SELECT count(*) FROM by_token) = 0
              THEN tensors_error(:base || ': no tensor has a row for each token of a vocab_size in its config')
            WHEN coalesce(:size - old, 0) <= 0
              THEN tensors_error(format('%s: it has %d tokens, and :size must be more', :base, old))
            ELSE tensor_patch(:target, :base, (SELECT json_group_object(name, ref) FROM grown),
                   json_object('config', json(iif(settings -> '$.text_config.vocab_size' IS NULL,
                     json_object('vocab_size', :size + 0),
                     json_object('text_config', json_object('vocab_size', :size + 0)))))) END AS written
FROM config;
