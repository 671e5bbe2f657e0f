-- Writes all but the optimizer of :source to :target, with float32 as bfloat16.
SELECT tensor_write(:target, json_group_object(
         name, iif(dtype = 'float32', tensor_cast(ref, 'bfloat16'), ref))) AS written
FROM tensors(:source)
WHERE role != 'optimizer';
