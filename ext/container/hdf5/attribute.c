#include "container/hdf5/attribute.h"

#include "container/hdf5/datatype.h"
#include "container/hdf5/global_heap.h"

typedef struct {
  Text name;
  bool shares_description; // its type or its shape is kept elsewhere
  Fields type, space, values;
} Attribute;

static Fields take_section(Fields *body, uint64_t size, uint64_t version) {
  Fields section = fields_part(body, size);
  if (version == 1) fields_skip(body, padded_to_8(size) - size);
  return section;
}

static bool parse_attribute(Fields body, Attribute *attribute, Error *error) {
  uint64_t version = fields_number(&body, 1);
  if (version < 1 || version > 3) return hdf5_fail_version("attribute", version, error);
  uint64_t flags = fields_number(&body, 1);
  attribute->shares_description = version > 1 && flags != 0;
  uint64_t name_bytes = fields_number(&body, 2);
  uint64_t type_bytes = fields_number(&body, 2);
  uint64_t space_bytes = fields_number(&body, 2);
  if (version == 3) fields_skip(&body, 1); // the name's character set
  attribute->name = text_before_nul(take_section(&body, name_bytes, version).rest);
  attribute->type = take_section(&body, type_bytes, version);
  attribute->space = take_section(&body, space_bytes, version);
  attribute->values = body;
  return fields_ok(&body, "attribute", error);
}

bool hdf5_list_attributes(Hdf5 *file, const Hdf5Object *object, Hdf5Attributes *attributes,
                          Error *error) {
  *attributes = (Hdf5Attributes){.object = object, .file = file};
  for (size_t i = 0; i < object->count; i++) {
    const Hdf5Message *message = &object->items[i];
    if (message->type != HDF5_ATTRIBUTE || message->is_shared) continue;
    Attribute attribute;
    if (!parse_attribute(message->body, &attribute, error)) return false;
    if (!name_index_add(&attributes->by_name, &file->scratch, attribute.name, i, error))
      return false;
  }
  return true;
}

bool hdf5_attribute_texts(const Hdf5Attributes *attributes, const char *name, Texts *texts,
                          Error *error) {
  Hdf5 *file = attributes->file;
  const NameEntry *entry = name_index_find(&attributes->by_name, text_of(name));
  if (!entry) return true;
  Attribute attribute;
  if (!parse_attribute(attributes->object->items[entry->value].body, &attribute, error))
    return false;
  if (attribute.shares_description) return true;
  Hdf5Type type;
  Hdf5Space space;
  if (!hdf5_parse_type(attribute.type, &type, error)) return false;
  if (type.kind != HDF5_FIXED_TEXT && type.kind != HDF5_VARIABLE_TEXT) return true;
  if (!hdf5_parse_space(file, attribute.space, &space, error)) return false;

  for (uint64_t i = 0; i < space.elements; i++) {
    Fields element = fields_part(&attribute.values, type.size);
    if (!fields_ok(&element, "attribute", error)) return false;
    Text text = element.rest;
    if (type.kind == HDF5_VARIABLE_TEXT && !hdf5_heap_text(file, element, &text, error))
      return false;
    if (!APPEND(&file->scratch, *texts, text_before_nul(text), error)) return false;
  }
  return true;
}

bool hdf5_attribute_text(const Hdf5Attributes *attributes, const char *name, Text *text,
                         Error *error) {
  Texts texts = {0};
  if (!hdf5_attribute_texts(attributes, name, &texts, error)) return false;
  *text = texts.count == 1 ? texts.items[0] : (Text){0};
  return true;
}
