// The INI files of AWS's tools, read as Python's configparser reads them.
//
//   [services local]            a section of the kind "services" and the name "local"
//   s3 =                        a setting, which here is a group
//     endpoint_url = http://m   a setting in that group, since it is indented further
#pragma once

#include "base/text.h"

typedef struct {
  Text file;
  const char *kind; // NULL where the heading is the name alone
  Text name;
} IniSection;

bool ini_has_section(IniSection section);
// A part of the file; its `data` is NULL if there is no such setting. `group` may be NULL.
Text ini_value(IniSection section, const char *group, const char *key);
