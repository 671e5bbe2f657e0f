-- The weights of the Keras checkpoint :a that its PyTorch conversion :b got wrong or lacks.
-- It takes `fc1/kernel` to have become `fc1.kernel`: change that rule to suit the converter.
SELECT a.variable, b.name,
       iif(b.name IS NULL, 'missing', (
         SELECT status FROM tensor_diff(
           CASE WHEN a.variable LIKE '%embedding%' THEN a.ref
                WHEN a.rank = 4 THEN tensor_transpose(a.ref, '[3,2,0,1]')
                WHEN a.rank = 5 THEN tensor_transpose(a.ref, '[4,3,0,1,2]')
                ELSE tensor_transpose(a.ref) END,
           b.ref))) AS status
FROM tensors(:a) a
LEFT JOIN tensors(:b) b ON b.name = replace(a.variable, '/', '.')
WHERE a.role = 'model' AND status != 'same';
