#include "config/section.h"

const struct section routes_section = {.kind = "routes", .lacking = "configured routes"};
