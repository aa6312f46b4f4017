/* A fuzzer's bytes, taken a few at a time. Past their end come zeros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

struct input {
	const uint8_t *bytes;
	size_t left;
};

static inline void take_bytes(struct input *input, void *into, size_t size)
{
	size_t there = size < input->left ? size : input->left;

	memset(into, 0, size);
	memcpy(into, input->bytes, there);
	input->bytes += there;
	input->left -= there;
}

static inline uint8_t take8(struct input *input)
{
	uint8_t value;

	take_bytes(input, &value, sizeof(value));
	return value;
}

static inline uint16_t take16(struct input *input)
{
	uint16_t value;

	take_bytes(input, &value, sizeof(value));
	return value;
}

#define take_among(input, choices) (choices)[take8(input) % (sizeof(choices) / sizeof(*(choices)))]

static inline void write_file(const char *path, const void *bytes, size_t size)
{
	FILE *file = fopen(path, "w");

	REQUIRE(file != NULL && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}
