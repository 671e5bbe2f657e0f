-- The error of each weight of the Llama-style GGUF :b against its Hugging Face source :a, the worst
-- first. One with no partner, or with another shape, comes last, with NULLs.
WITH parts(hf, ggml, heads) AS (VALUES
  ('model.embed_tokens', 'token_embd', NULL), ('model.norm', 'output_norm', NULL), ('lm_head', 'output', NULL),
  ('self_attn.q_proj', 'attn_q', 'head_count'), ('self_attn.k_proj', 'attn_k', 'head_count_kv'),
  ('self_attn.v_proj', 'attn_v', NULL), ('self_attn.o_proj', 'attn_output', NULL),
  ('self_attn.q_norm', 'attn_q_norm', NULL), ('self_attn.k_norm', 'attn_k_norm', NULL),
  ('mlp.gate_proj', 'ffn_gate', NULL), ('mlp.up_proj', 'ffn_up', NULL), ('mlp.down_proj', 'ffn_down', NULL),
  ('input_layernorm', 'attn_norm', NULL), ('post_attention_layernorm', 'ffn_norm', NULL)),
gguf AS MATERIALIZED (SELECT metadata FROM checkpoints(:b)),
-- For the architecture `llama`, the converter interleaves the two halves of each head of q and k.
source AS MATERIALIZED (
  SELECT v.name, v.ref, v.shape, replace(replace(v.name, ifnull(hf, ''), ifnull(ggml, '')), 'model.layers.', 'blk.') AS gguf_name,
         (SELECT coalesce(metadata ->> ('$."llama.attention.' || heads || '"'), metadata ->> '$."llama.attention.head_count"')
          FROM gguf WHERE heads NOT NULL) AS n_heads
  FROM variables(:a) v LEFT JOIN parts ON '.' || v.name GLOB '*.' || hf || '.*' WHERE v.role = 'model'),
quantized AS MATERIALIZED (SELECT name, dtype, shape, ref FROM tensors(:b))
SELECT a.name, b.name AS gguf_name, b.dtype,
       iif(a.shape = b.shape, (SELECT relative FROM tensor_diff(iif(n_heads IS NULL, a.ref, tensor_reshape(tensor_transpose(
         tensor_reshape(a.ref, json_array(n_heads, 2, -1, ifnull(a.shape ->> 1, 1))), '[0,2,1,3]'), a.shape)), b.ref)), NULL) AS relative
FROM source a FULL JOIN quantized b ON b.name = a.gguf_name
ORDER BY relative DESC;
