#pragma once

/* What tells one flow from another. The values are those of Linux's fib_multipath_hash_fields. */
enum flow_field {
	FLOW_SOURCE = 1 << 0,
	FLOW_DESTINATION = 1 << 1,
	FLOW_PROTOCOL = 1 << 2,
	FLOW_LABEL = 1 << 3,
	FLOW_SOURCE_PORT = 1 << 4,
	FLOW_DESTINATION_PORT = 1 << 5,
};
