-- Writes to :target a copy of :base, a TF2 checkpoint or SavedModel, with the weights of :source, a
-- TF1 checkpoint. A weight is found by its variable's name. One that :source lacks, or has in
-- another shape, is an error.
SELECT tensor_patch(:target, :base, json_group_object(new.name,
         CASE WHEN old.name IS NULL
                THEN tensors_error(format('%s has no %Q', :source, new.variable))
              WHEN old.shape != new.shape
                THEN tensors_error(format('%Q is %s in %s, but %s in %s',
                                          new.variable, old.shape, :source, new.shape, :base))
              ELSE old.ref END)) AS written
FROM tensors(:base) new LEFT JOIN tensors(:source) old ON old.name = new.variable
WHERE new.role = 'model';
