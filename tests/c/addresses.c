// Applies the rules on addresses and redirects, with no socket.
//
//   addresses HOST...            prints each one's zone
//   addresses --led HOST         prints why a public server may not send us there, if so
//   addresses --redirect FROM TO prints why that isn't followed, and whether secrets would be
#include <stdio.h>

#include "remote/address.h"
#include "remote/url.h"

static void print_objection(const char *objection) { puts(objection ? objection : "allowed"); }

int main(int argc, char **argv) {
  static const char *const zones[] = {"unknown", "public", "private", "forbidden"};
  if (argc == 3 && !strcmp(argv[1], "--led")) {
    print_objection(zone_objection(zone_of_host(text_of(argv[2])), true));
  } else if (argc == 4 && !strcmp(argv[1], "--redirect")) {
    print_objection(redirect_objection(argv[2], argv[3]));
    puts(url_same_origin(argv[2], argv[3]) ? "same origin" : "other origin");
  } else {
    for (int i = 1; i < argc; i++) puts(zones[zone_of_host(text_of(argv[i]))]);
  }
  return 0;
}
