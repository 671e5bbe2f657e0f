-- A short audit of a Keras training run. `make demo` runs it in tests/fixtures/keras3.
.mode box

.print 'Parameters by layer'
SELECT tensor_scope(name, 1) AS layer, sum(elements) AS parameters
FROM variables('run') WHERE role = 'model' GROUP BY 1;

.print 'The float32 matrices of the model'
SELECT variable, shape, length(data) AS bytes
FROM tensors('run') WHERE dtype = 'float32' AND rank = 2 AND role = 'model';

.print 'Where the run first went bad'
SELECT c.file, s.variable, s.nans, s.infs
FROM checkpoints('run') c, tensor_stats(c.file) s
WHERE s.nans + s.infs > 0 AND s.role IS NOT 'other' ORDER BY c.number NULLS LAST LIMIT 1;

.print 'What fine-tuning changed'
SELECT variable, differing, format('%.1e', relative) AS relative
FROM tensor_diff('run/ckpt-5', 'tuned') WHERE role = 'model' AND status = 'changed';
