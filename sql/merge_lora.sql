-- Writes to :target a copy of the model :base with the PEFT adapter :adapter merged into it.
SELECT tensor_patch(:target, :base, json_group_object(name, ref), options) AS written
FROM tensor_lora(:base, :adapter);
