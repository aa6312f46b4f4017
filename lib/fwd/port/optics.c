#include "fwd/port/optics.h"

#include <math.h>
#include <string.h>

#include <rte_errno.h>
#include <rte_ethdev.h>

enum {
	FIRST_PAGE_BYTES = 256,

	/* The first byte of either kind, from SFF-8024. */
	ID_SOLDERED = 0x02,
	ID_SFP = 0x03,
	ID_QSFP = 0x0c,
	ID_QSFP_PLUS = 0x0d,
	ID_QSFP28 = 0x11,

	SFP_CABLE = 8,
	SFP_CABLE_PASSIVE_OR_ACTIVE = 0x0c,
	SFP_VENDOR = 20,
	SFP_PART = 40,
	SFP_WAVELENGTH = 60,
	SFP_SERIAL = 68,
	SFP_MONITORING = 92,
	SFP_MONITORING_PRESENT = 0x40,
	SFP_MONITORING_UNCALIBRATED = 0x10, /* the reader has to apply the constants */
	SFP_DIAGNOSTICS = 256,              /* the page at address A2h */
	SFP_RX_POLYNOMIAL = SFP_DIAGNOSTICS + 56,
	SFP_BYTES = 512,

	QSFP_STATUS = 2,
	QSFP_STATUS_FLAT = 0x04, /* it has no page 3, where the limits are */
	QSFP_TECHNOLOGY = 147,
	QSFP_TECHNOLOGY_COPPER = 0xa0, /* and all above */
	QSFP_VENDOR = 148,
	QSFP_PART = 168,
	QSFP_WAVELENGTH = 186,
	QSFP_SERIAL = 196,
	QSFP_MONITORING = 220,
	QSFP_MONITORING_TX_POWER = 0x04,
};

/* Where each quantity lies, and what one step of its 16 bits is worth. */
static const struct {
	double step;
	unsigned sfp_value, sfp_limits, sfp_slope; /* in the page of diagnostics */
	unsigned qsfp_values, qsfp_limits;
} layouts[OPTICS_QUANTITIES] = {
	[OPTICS_TEMPERATURE] = {1.0 / 256, 96, 0, 84, 22, 512},
	[OPTICS_VOLTAGE] = {0.0001, 98, 8, 88, 26, 528},
	[OPTICS_BIAS] = {0.002, 100, 16, 76, 42, 568},
	[OPTICS_TX_POWER] = {0.0001, 102, 24, 80, 50, 576},
	[OPTICS_RX_POWER] = {0.0001, 104, 32, 0, 34, 560},
};

int optics_read(uint16_t ethdev, struct optics_memory *memory, struct error *error)
{
	struct rte_eth_dev_module_info module = {0};
	int result = rte_eth_dev_get_module_info(ethdev, &module);
	struct rte_dev_eeprom_info request = {
		.data = memory->bytes, .length = RTE_MIN(module.eeprom_len, sizeof(memory->bytes))};

	if (result == -ENOTSUP)
		return error_set(error, ENOTSUP,
		                 "it has no transceiver that its driver can read\n"
		                 "  copper ports, virtual ports and virtual functions have none");
	result = result ?: rte_eth_dev_get_module_eeprom(ethdev, &request);
	if (result != 0)
		return error_set(
			error, EIO,
			"its transceiver does not answer: %s\n  see that one is plugged in",
			rte_strerror(abs(result)));
	memory->size = request.length;
	return 0;
}

static uint16_t word_at(const uint8_t *bytes, unsigned offset)
{
	return bytes[offset] << 8 | bytes[offset + 1];
}

static float float_at(const uint8_t *bytes, unsigned offset)
{
	uint32_t bits = (uint32_t)word_at(bytes, offset) << 16 | word_at(bytes, offset + 2);
	float value;

	memcpy(&value, &bits, sizeof(value));
	return isfinite(value) ? value : 0;
}

/* In steps. Only a temperature has a sign. */
static double reading_at(const uint8_t *bytes, unsigned offset, enum optics_quantity quantity)
{
	uint16_t word = word_at(bytes, offset);

	return quantity == OPTICS_TEMPERATURE ? (int16_t)word : word;
}

static void copy_text(char text[OPTICS_TEXT_BYTES + 1], const uint8_t *bytes)
{
	size_t length = OPTICS_TEXT_BYTES;

	while (length > 0 && (bytes[length - 1] == ' ' || bytes[length - 1] == '\0'))
		length--;
	for (size_t i = 0; i < length; i++)
		text[i] = (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '?');
	text[length] = '\0';
}

/* Received power is calibrated by a polynomial of the fourth degree, and the rest by a line. */
static double calibrate(const uint8_t *bytes, enum optics_quantity quantity, double reading)
{
	unsigned slope = SFP_DIAGNOSTICS + layouts[quantity].sfp_slope;
	double sum = 0;

	if (quantity != OPTICS_RX_POWER)
		return reading * word_at(bytes, slope) / 256 + (int16_t)word_at(bytes, slope + 2);
	for (unsigned term = 0; term < 5; term++)
		sum = sum * reading + float_at(bytes, SFP_RX_POLYNOMIAL + 4 * term);
	return sum;
}

static double sfp_value(const uint8_t *bytes, unsigned offset, enum optics_quantity quantity)
{
	double reading = reading_at(bytes, SFP_DIAGNOSTICS + offset, quantity);

	if (bytes[SFP_MONITORING] & SFP_MONITORING_UNCALIBRATED)
		reading = calibrate(bytes, quantity, reading);
	return reading * layouts[quantity].step;
}

/* A transceiver without limits leaves them all alike. */
static bool are_limits(const double limits[OPTICS_LIMITS])
{
	return limits[OPTICS_HIGH_ALARM] > limits[OPTICS_LOW_ALARM];
}

static void decode_sfp(const struct optics_memory *memory, struct optics *optics)
{
	const uint8_t *bytes = memory->bytes;

	copy_text(optics->vendor, &bytes[SFP_VENDOR]);
	copy_text(optics->part, &bytes[SFP_PART]);
	copy_text(optics->serial, &bytes[SFP_SERIAL]);
	if ((bytes[SFP_CABLE] & SFP_CABLE_PASSIVE_OR_ACTIVE) == 0)
		optics->nanometers = word_at(bytes, SFP_WAVELENGTH);
	if (memory->size < SFP_BYTES || (bytes[SFP_MONITORING] & SFP_MONITORING_PRESENT) == 0)
		return;
	for (int quantity = 0; quantity < OPTICS_QUANTITIES; quantity++) {
		struct optics_sensor *sensor = &optics->sensors[quantity];

		sensor->values[sensor->count++] =
			sfp_value(bytes, layouts[quantity].sfp_value, quantity);
		for (unsigned limit = 0; limit < OPTICS_LIMITS; limit++)
			sensor->limits[limit] = sfp_value(
				bytes, layouts[quantity].sfp_limits + 2 * limit, quantity);
		sensor->has_limits = are_limits(sensor->limits);
	}
}

static void read_qsfp_values(const uint8_t *bytes, unsigned offset, enum optics_quantity quantity,
                             double *values, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		values[i] = reading_at(bytes, offset + 2 * i, quantity) * layouts[quantity].step;
}

static void decode_qsfp(const struct optics_memory *memory, struct optics *optics)
{
	const uint8_t *bytes = memory->bytes;

	copy_text(optics->vendor, &bytes[QSFP_VENDOR]);
	copy_text(optics->part, &bytes[QSFP_PART]);
	copy_text(optics->serial, &bytes[QSFP_SERIAL]);
	if (bytes[QSFP_TECHNOLOGY] >= QSFP_TECHNOLOGY_COPPER)
		return;
	optics->nanometers = word_at(bytes, QSFP_WAVELENGTH) / 20.0;
	for (int quantity = 0; quantity < OPTICS_QUANTITIES; quantity++) {
		struct optics_sensor *sensor = &optics->sensors[quantity];

		if (quantity == OPTICS_TX_POWER &&
		    (bytes[QSFP_MONITORING] & QSFP_MONITORING_TX_POWER) == 0)
			continue;
		sensor->count = quantity < OPTICS_BIAS ? 1 : OPTICS_LANES_MAX;
		read_qsfp_values(bytes, layouts[quantity].qsfp_values, quantity, sensor->values,
		                 sensor->count);
		if (memory->size == OPTICS_BYTES_MAX &&
		    (bytes[QSFP_STATUS] & QSFP_STATUS_FLAT) == 0)
			read_qsfp_values(bytes, layouts[quantity].qsfp_limits, quantity,
			                 sensor->limits, OPTICS_LIMITS);
		sensor->has_limits = are_limits(sensor->limits);
	}
}

int optics_decode(const struct optics_memory *memory, struct optics *optics, struct error *error)
{
	unsigned id = memory->size >= FIRST_PAGE_BYTES ? memory->bytes[0] : 0;

	*optics = (struct optics){0};
	switch (id) {
	case ID_SOLDERED:
	case ID_SFP:
		optics->form = id == ID_SFP ? "SFP" : "soldered";
		decode_sfp(memory, optics);
		return 0;
	case ID_QSFP:
	case ID_QSFP_PLUS:
	case ID_QSFP28:
		optics->form = id == ID_QSFP ? "QSFP" : id == ID_QSFP_PLUS ? "QSFP+" : "QSFP28";
		decode_qsfp(memory, optics);
		return 0;
	default:
		return error_set(error, ENOTSUP,
		                 "its transceiver is of type 0x%02x, which fwd cannot read\n"
		                 "  it reads the SFP family, and QSFP up to QSFP28",
		                 id);
	}
}

enum optics_limit optics_limit_passed(const struct optics_sensor *sensor, double value)
{
	for (int limit = 0; sensor->has_limits && limit < OPTICS_LIMITS; limit++) {
		bool is_high = limit == OPTICS_HIGH_ALARM || limit == OPTICS_HIGH_WARNING;

		if (is_high ? value > sensor->limits[limit] : value < sensor->limits[limit])
			return limit;
	}
	return OPTICS_LIMITS;
}
