/* A port's transceiver: what it is, and what it measures. SFP is SFF-8472, and QSFP SFF-8636. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "fwd/base/error.h"

enum {
	OPTICS_BYTES_MAX = 640,
	OPTICS_LANES_MAX = 4,
	OPTICS_TEXT_BYTES = 16,
};

/* Its pages, one after another as DPDK and ethtool lay them out. */
struct optics_memory {
	size_t size;
	uint8_t bytes[OPTICS_BYTES_MAX];
};

enum optics_quantity {
	OPTICS_TEMPERATURE, /* in degrees Celsius */
	OPTICS_VOLTAGE,     /* in volts */
	OPTICS_BIAS,        /* in mA */
	OPTICS_TX_POWER,    /* in mW */
	OPTICS_RX_POWER,
	OPTICS_QUANTITIES
};

/* In the order of the transceiver's memory. */
enum optics_limit {
	OPTICS_HIGH_ALARM,
	OPTICS_LOW_ALARM,
	OPTICS_HIGH_WARNING,
	OPTICS_LOW_WARNING,
	OPTICS_LIMITS
};

struct optics_sensor {
	unsigned count; /* of values: none, one, or one for each lane */
	double values[OPTICS_LANES_MAX];
	bool has_limits;
	double limits[OPTICS_LIMITS];
};

struct optics {
	const char *form; /* such as "SFP" */
	char vendor[OPTICS_TEXT_BYTES + 1], part[OPTICS_TEXT_BYTES + 1],
		serial[OPTICS_TEXT_BYTES + 1];
	double nanometers; /* 0 for a copper cable */
	struct optics_sensor sensors[OPTICS_QUANTITIES];
};

/* It can take a second. */
int optics_read(uint16_t ethdev, struct optics_memory *memory, struct error *error);

/* Takes any bytes. */
int optics_decode(const struct optics_memory *memory, struct optics *optics, struct error *error);

/* The gravest limit that a value has passed, or OPTICS_LIMITS. */
enum optics_limit optics_limit_passed(const struct optics_sensor *sensor, double value);
