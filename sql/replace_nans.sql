-- Writes a copy of :source to :target, with :value (default 0) for every NaN and Inf.
-- A source that has none is an error, and so is a tensor that could hide one.
WITH spoilt AS MATERIALIZED (
  SELECT name, iif(nans IS NULL, tensors_error(format('%s: %Q can''t be decoded', file, name)),
                   tensor_nan_to_num(ref, coalesce(:value, 0))) AS ref
  FROM tensor_stats(:source)
  WHERE dtype NOT IN ('string', 'variant', 'resource') AND coalesce(nans + infs > 0, true))
SELECT iif(count(*) = 0, tensors_error(:source || ': it has no NaN or Inf to replace'),
           tensor_patch(:target, :source, json_group_object(name, ref))) AS written
FROM spoilt;
