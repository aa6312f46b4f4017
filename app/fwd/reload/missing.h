/* Finds the routes of a config that Linux lacks, such as those through a twin that is down. */
#pragma once

#include "provision/provision.h"

/*
 * Returns 0 if Linux has a route at the prefix, table and metric of each. Otherwise the error names
 * the first that is missing, by file and line.
 */
int missing_routes_check(const struct provision *provision, const struct netns *netns,
                         struct error *error);
