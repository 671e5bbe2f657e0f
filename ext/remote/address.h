// Which addresses a request may go to. Nothing here opens a socket or asks for a name.
#pragma once

#include <sys/socket.h>

#include "base/text.h"

typedef enum {
  ZONE_UNKNOWN, // a name, which has yet to be looked up
  ZONE_PUBLIC,
  ZONE_PRIVATE,   // this machine, or its network
  ZONE_FORBIDDEN, // link-local, or a cloud's metadata service
} Zone;

Zone zone_of_address(const struct sockaddr *address);
// Of a name, or of an address in any spelling.
Zone zone_of_host(Text host);
// Why the zone may not be entered, or NULL. `is_led` says that a public server has sent us there.
const char *zone_objection(Zone zone, bool is_led);
// Why a redirect may not be followed, whatever its address, or NULL.
const char *redirect_objection(const char *from, const char *to);
