-- Writes a copy of the quantized model :source to :target, with each quantized weight in bfloat16.
-- Its other tensors and files go along, and config.json loses its quantization_config.
SELECT tensor_patch(:target, :source, json_group_object(name, tensor_cast(ref, 'bfloat16')),
                    '{"dequantize": true}') AS written
FROM variables(:source)
WHERE quantization IS NOT NULL;
