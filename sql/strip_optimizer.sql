-- Writes all of :source but its optimizer to :target. Weights that have object-based keys take
-- their variables' names. All else keeps its key, which is what a Saver or a state_dict looks for.
SELECT tensor_write(:target, json_group_object(
         iif(role = 'model' AND name GLOB '*/.ATTRIBUTES/*', variable, name), ref)) AS written
FROM tensors(:source)
WHERE role != 'optimizer';
