-- The weights of the Keras checkpoint :a that its conversion :b got wrong or lacks. It takes
-- `fc1/kernel` to have become `fc1.kernel` with its axes reversed; change those two rules to suit.
SELECT a.variable, b.name,
       iif(b.name IS NULL, 'missing',
           (SELECT status FROM tensor_diff(tensor_transpose(a.ref), b.ref))) AS status
FROM tensors(:a) a
LEFT JOIN tensors(:b) b ON b.name = replace(a.variable, '/', '.')
WHERE a.role = 'model' AND status != 'same';
