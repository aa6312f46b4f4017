/*
 * How fwdctl talks to fwd: on a Unix stream socket, one line of JSON each way, then the end.
 *
 *   {"command": "set", "arguments": ["hz", "2000"]}
 *   {"result": ...}  or  {"error": "cause"}
 *
 * Only `capture` goes on after its result, as protocol/capture.h tells.
 */
#pragma once

#define CONTROL_DEFAULT_SOCKET "/run/fwd/fwd.sock"

enum {
	CONTROL_REQUEST_MAX = 16384
};
