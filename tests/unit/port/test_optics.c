#include <criterion/criterion.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "fwd/port/optics.h"

static void put_words(struct optics_memory *memory, unsigned offset, const int *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		memory->bytes[offset + 2 * i] = (uint16_t)words[i] >> 8;
		memory->bytes[offset + 2 * i + 1] = words[i];
	}
}

#define PUT(memory, offset, ...) \
	put_words(memory, offset, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__}) / sizeof(int))

static void put_text(struct optics_memory *memory, unsigned offset, const char *text)
{
	for (size_t i = 0; i < OPTICS_TEXT_BYTES; i++)
		memory->bytes[offset + i] = i < strlen(text) ? text[i] : ' ';
}

static struct optics decode(const struct optics_memory *memory)
{
	struct optics optics;
	struct error error;

	cr_assert_eq(optics_decode(memory, &optics, &error), 0);
	return optics;
}

static bool reads(const struct optics *optics, enum optics_quantity quantity, unsigned lane,
                  double value)
{
	const struct optics_sensor *sensor = &optics->sensors[quantity];

	return lane < sensor->count && fabs(sensor->values[lane] - value) < 1e-9;
}

static struct optics_memory sfp(void)
{
	struct optics_memory memory = {512, {[0] = 0x03, [92] = 0x60}};

	put_text(&memory, 20, "ACME\x1b");
	put_text(&memory, 40, "SFP-10G-LR-16CHR");
	PUT(&memory, 60, 1310);
	PUT(&memory, 256 + 96, -10 * 256 - 128, 33000, 3000, 5000, 200);
	PUT(&memory, 256 + 32, 20000, 100, 10000, 400);
	return memory;
}

Test(optics, an_sfp_gives_its_names_and_measurements)
{
	struct optics_memory memory = sfp();
	struct optics optics = decode(&memory);

	cr_expect_str_eq(optics.vendor, "ACME?");
	cr_expect_str_eq(optics.part, "SFP-10G-LR-16CHR");
	cr_expect_str_eq(optics.serial, "");
	cr_expect_eq(optics.nanometers, 1310);
	cr_expect(reads(&optics, OPTICS_TEMPERATURE, 0, -10.5));
	cr_expect(reads(&optics, OPTICS_VOLTAGE, 0, 3.3));
	cr_expect(reads(&optics, OPTICS_BIAS, 0, 6));
	cr_expect(reads(&optics, OPTICS_TX_POWER, 0, 0.5));
	cr_expect(reads(&optics, OPTICS_RX_POWER, 0, 0.02));
}

Test(optics, a_value_is_judged_by_the_gravest_limit_that_it_has_passed)
{
	struct optics_memory memory = sfp();
	struct optics optics = decode(&memory);
	const struct optics_sensor *power = &optics.sensors[OPTICS_RX_POWER];

	cr_expect_eq(optics_limit_passed(power, 0), OPTICS_LOW_ALARM);
	cr_expect_eq(optics_limit_passed(power, 0.02), OPTICS_LOW_WARNING);
	cr_expect_eq(optics_limit_passed(power, 0.5), OPTICS_LIMITS);
	cr_expect_eq(optics_limit_passed(power, 1.5), OPTICS_HIGH_WARNING);
	cr_expect_eq(optics_limit_passed(power, 2.5), OPTICS_HIGH_ALARM);
	cr_expect_eq(optics_limit_passed(&optics.sensors[OPTICS_VOLTAGE], 3.3), OPTICS_LIMITS,
	             "it has no limits");
}

Test(optics, an_externally_calibrated_sfp_gets_its_constants_applied)
{
	struct optics_memory memory = sfp();
	struct optics optics;

	memory.bytes[92] = 0x50;
	/* The floats 0, 0, 0.5, 2 and 8, from the fourth power down. */
	PUT(&memory, 256 + 56, 0, 0, 0, 0, 0x3f00, 0, 0x4000, 0, 0x4100, 0);
	PUT(&memory, 256 + 76, 0x0180, -500, 0x0200, 0, 0x0100, 256, 0x0080, 0);
	optics = decode(&memory);
	cr_expect(reads(&optics, OPTICS_RX_POWER, 0, (0.5 * 200 * 200 + 2 * 200 + 8) / 10000));
	cr_expect(reads(&optics, OPTICS_BIAS, 0, 8));
	cr_expect(reads(&optics, OPTICS_TX_POWER, 0, 1));
	cr_expect(reads(&optics, OPTICS_TEMPERATURE, 0, -9.5));
	cr_expect(reads(&optics, OPTICS_VOLTAGE, 0, 1.65));
}

Test(optics, a_copper_cable_has_no_wavelength_and_measures_nothing)
{
	struct optics_memory memory = sfp();
	struct optics optics;

	memory.size = 256;
	memory.bytes[8] = 0x04;
	optics = decode(&memory);
	cr_expect(optics.nanometers == 0 && optics.sensors[OPTICS_RX_POWER].count == 0);
}

Test(optics, a_qsfp_has_four_lanes_and_limits_only_with_its_third_page)
{
	struct optics_memory memory = {640, {[0] = 0x11, [220] = 0x04}};
	struct optics optics;

	put_text(&memory, 196, "X123");
	PUT(&memory, 186, 17000);
	PUT(&memory, 22, 40 * 256, 0, 33000);
	PUT(&memory, 34, 1000, 2000, 3000, 1, 3000, 3500, 4000, 4500, 5000, 6000, 7000, 8000);
	PUT(&memory, 560, 20000, 100, 10000, 400);
	optics = decode(&memory);
	cr_expect_str_eq(optics.form, "QSFP28");
	cr_expect_str_eq(optics.serial, "X123");
	cr_expect_eq(optics.nanometers, 850);
	cr_expect(reads(&optics, OPTICS_TEMPERATURE, 0, 40) &&
	          reads(&optics, OPTICS_VOLTAGE, 0, 3.3));
	cr_expect(reads(&optics, OPTICS_RX_POWER, 2, 0.3) && reads(&optics, OPTICS_BIAS, 1, 7) &&
	          reads(&optics, OPTICS_TX_POWER, 3, 0.8));
	cr_expect_eq(optics_limit_passed(&optics.sensors[OPTICS_RX_POWER], 0.0001),
	             OPTICS_LOW_ALARM);
	memory.size = 256;
	memory.bytes[220] = 0;
	optics = decode(&memory);
	cr_expect_not(optics.sensors[OPTICS_RX_POWER].has_limits);
	cr_expect_eq(optics.sensors[OPTICS_TX_POWER].count, 0);
}

Test(optics, another_type_or_a_short_memory_is_refused)
{
	struct optics_memory double_density = {640, {0x18}}, cut_short = {128, {0x03}};
	struct optics optics;
	struct error error;

	cr_expect_eq(optics_decode(&cut_short, &optics, &error), -ENOTSUP);
	cr_expect_eq(optics_decode(&double_density, &optics, &error), -ENOTSUP);
	cr_expect_not_null(strstr(error.text, "type 0x18"));
}
