-- Writes the weights of :source, under their variables' names, to :target.
SELECT tensor_write(:target, json_group_object(coalesce(variable, name), ref)) AS written
FROM tensors(:source)
WHERE role = 'model';
