-- Each weight of the Keras model :a, and the closest constant of its TFLite conversion :b, the
-- worst first. The converter keeps no names, so they are paired by their values. It moves the last
-- axis of most kernels to the front, and the last but one of a transposed convolution's, so each
-- layout is tried.
WITH layouts AS MATERIALIZED (
  SELECT variable, elements, ref FROM tensors(:a) WHERE role = 'model'
  UNION ALL
  SELECT variable, elements, tensor_transpose(ref, CASE rank
    WHEN 2 THEN '[1,0]' WHEN 3 THEN '[2,0,1]' WHEN 4 THEN '[3,0,1,2]' END)
  FROM tensors(:a) WHERE role = 'model' AND rank BETWEEN 2 AND 4
  UNION ALL
  SELECT variable, elements, tensor_transpose(ref, iif(rank = 4, '[2,0,1,3]', '[1,0,2]'))
  FROM tensors(:a) WHERE role = 'model' AND rank IN (3, 4)
)
SELECT a.variable, b.name, b.dtype,
       min(iif(b.ref IS NULL, NULL, (
         SELECT relative FROM tensor_diff(tensor_reshape(a.ref, b.shape), b.ref)))) AS error
FROM layouts a
LEFT JOIN tensors(:b) b ON b.elements = a.elements AND b.role != 'other'
GROUP BY a.variable
ORDER BY error DESC NULLS FIRST;
