#include "remote/address.h"

#include <arpa/inet.h>

#include "remote/url.h"

enum { IPV4_BYTES = 4, IPV6_BYTES = 16, PREFIX_BYTES = IPV6_BYTES - IPV4_BYTES };

typedef struct {
  uint8_t start[IPV6_BYTES];
  unsigned bits;
  Zone zone;
} Network;

// The first that matches counts, and the last matches all.
static const Network ipv4_networks[] = {
    {{169, 254}, 16, ZONE_FORBIDDEN},
    {{100, 100, 100, 200}, 32, ZONE_FORBIDDEN}, // Alibaba's metadata
    {{168, 63, 129, 16}, 32, ZONE_FORBIDDEN},   // Azure's
    {{192, 0, 0, 192}, 32, ZONE_FORBIDDEN},     // Oracle's
    {{0}, 8, ZONE_PRIVATE},
    {{10}, 8, ZONE_PRIVATE},
    {{100, 64}, 10, ZONE_PRIVATE},
    {{127}, 8, ZONE_PRIVATE},
    {{172, 16}, 12, ZONE_PRIVATE},
    {{192, 0, 0}, 24, ZONE_PRIVATE},
    {{192, 168}, 16, ZONE_PRIVATE},
    {{198, 18}, 15, ZONE_PRIVATE},
    {{224}, 3, ZONE_PRIVATE},
    {{0}, 0, ZONE_PUBLIC},
};

static const Network ipv6_networks[] = {
    {{0xfe, 0x80}, 10, ZONE_FORBIDDEN},
    {{0xfd, 0x00, 0x0e, 0xc2}, 32, ZONE_FORBIDDEN},                     // AWS's metadata
    {{0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54}, 128, ZONE_FORBIDDEN}, // Google's
    {{0x20}, 3, ZONE_PUBLIC},
    {{0}, 0, ZONE_PRIVATE},
};

// These end in an IPv4 address: mapped, compatible, and translated by NAT64.
static const uint8_t ipv4_prefixes[][PREFIX_BYTES] = {
    {[10] = 0xff, 0xff}, {0}, {0x00, 0x64, 0xff, 0x9b}};

static bool is_within(const uint8_t *address, const Network *network) {
  for (unsigned bit = 0; bit < network->bits; bit++)
    if ((address[bit / 8] ^ network->start[bit / 8]) & (0x80 >> bit % 8)) return false;
  return true;
}

static Zone find_zone(const void *address, const Network *network) {
  while (!is_within(address, network)) network++;
  return network->zone;
}

static Zone zone_of_ipv6(const struct in6_addr *address) {
  for (size_t i = 0; i < sizeof ipv4_prefixes / PREFIX_BYTES; i++)
    if (!memcmp(address->s6_addr, ipv4_prefixes[i], PREFIX_BYTES))
      return find_zone(address->s6_addr + PREFIX_BYTES, ipv4_networks);
  return find_zone(address->s6_addr, ipv6_networks);
}

Zone zone_of_address(const struct sockaddr *address) {
  if (address->sa_family == AF_INET)
    return find_zone(&((const struct sockaddr_in *)address)->sin_addr, ipv4_networks);
  if (address->sa_family == AF_INET6)
    return zone_of_ipv6(&((const struct sockaddr_in6 *)address)->sin6_addr);
  return ZONE_PRIVATE; // a proxy's socket in the file system
}

// A proxy looks names up by itself, so the best known are judged as they stand.
static Zone zone_of_name(Text name) {
  static const char *const metadata[] = {
      "metadata",      "metadata.google.internal",   "metadata.goog",
      "instance-data", "instance-data.ec2.internal", NULL};
  for (size_t i = 0; metadata[i]; i++)
    if (text_equal_folded(name, text_of(metadata[i]))) return ZONE_FORBIDDEN;
  bool is_local =
      text_equal_folded(name, TEXT("localhost")) || text_ends_folded(name, ".localhost");
  return is_local ? ZONE_PRIVATE : ZONE_UNKNOWN;
}

Zone zone_of_host(Text host) {
  if (text_take(&host, "[")) text_drop(&host, "]");
  text_drop(&host, ".");
  char spelt[256] = "";
  memcpy(spelt, host.data, min_u64(host.size, sizeof spelt - 1));
  spelt[strcspn(spelt, "%")] = 0; // an interface may follow an IPv6 address
  struct in_addr ipv4;
  struct in6_addr ipv6;
  if (inet_aton(spelt, &ipv4)) return find_zone(&ipv4, ipv4_networks);
  if (inet_pton(AF_INET6, spelt, &ipv6) == 1) return zone_of_ipv6(&ipv6);
  return zone_of_name(host);
}

const char *zone_objection(Zone zone, bool is_led) {
  if (zone == ZONE_FORBIDDEN)
    return "it leads to a link-local address or a metadata service, which is never asked";
  if (zone == ZONE_PRIVATE && is_led)
    return "a public server redirects it to a private address, which is not followed";
  return NULL;
}

const char *redirect_objection(const char *from, const char *to) {
  UrlParts before, after;
  if (!url_split(from, &before) || !url_split(to, &after))
    return "the server redirects it to something other than an HTTP or HTTPS URL";
  if (before.is_secure && !after.is_secure)
    return "the server redirects it from HTTPS to plain HTTP, which is not followed";
  return NULL;
}
