/* What unit tests share: cmocka, repeatable random numbers, and a directory to work in. */
#pragma once

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "core/util.h"

/* It needs the headers above. */
#include <cmocka.h>

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		if (!strstr(text, part))                                                           \
			fail_msg("'%s' lacks '%s'", text, part);                                   \
	} while (0)

/* Every run throws the same numbers, unless $SPILLWAY_TEST_SEED picks others. */
struct dice {
	unsigned short state[3];
};

static inline struct dice dice_start(void)
{
	const char *chosen = getenv("SPILLWAY_TEST_SEED");
	unsigned long seed = chosen ? strtoul(chosen, NULL, 0) : 1;

	return (struct dice){{0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)}};
}

/* From 0 to `sides` - 1. */
static inline unsigned dice_throw(struct dice *dice, unsigned sides)
{
	return (unsigned)(erand48(dice->state) * sides);
}

#define dice_pick(dice, array) ((array)[dice_throw(dice, ARRAY_SIZE(array))])

static inline void dice_fill(struct dice *dice, void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = (uint8_t)dice_throw(dice, 256);
}

/* A number of at most `bits` bits. Small ones are as likely as large ones. */
static inline uint64_t dice_number(struct dice *dice, unsigned bits)
{
	uint64_t number;

	dice_fill(dice, &number, sizeof(number));
	return number >> (64 - bits + dice_throw(dice, bits));
}

/*
 * A copy of a message with a few bytes changed, and perhaps cut short. It has no room to spare, so
 * that a sanitizer sees any read past its end. The caller frees it.
 */
static inline uint8_t *dice_damage(struct dice *dice, const void *message, uint32_t *size)
{
	if (dice_throw(dice, 4) == 0)
		*size = dice_throw(dice, *size);

	uint8_t *copy = memcpy(malloc(*size ?: 1), message, *size);

	for (unsigned left = dice_throw(dice, 3) + 1; left && *size; left--)
		copy[dice_throw(dice, *size)] =
			(uint8_t) "\0\1\2./\x7f\x80\xff"[dice_throw(dice, 8)];
	return copy;
}

/* A cmocka set-up that makes a new, empty directory the working one. */
static inline int scratch_enter(void **state)
{
	char *path;

	if (asprintf(&path, "%s/spillway-unit-XXXXXX", getenv("TMPDIR") ?: "/tmp") < 0)
		return -1;
	*state = path;
	return mkdtemp(path) ? chdir(path) : -1;
}

static inline int scratch_remove_one(const char *path, const struct stat *status UNUSED,
				     int type UNUSED, struct FTW *place UNUSED)
{
	return remove(path);
}

static inline int scratch_leave(void **state)
{
	AUTO_FREE char *path = *state;

	return chdir("/") || nftw(path, scratch_remove_one, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

static inline void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	fputs(text, file);
	assert_int_equal(fclose(file), 0);
}

struct file_text {
	char text[16 * KIB];
};

static inline struct file_text read_file(const char *path)
{
	struct file_text contents = {0};
	FILE *file = fopen(path, "r");

	assert_non_null(file);
	assert_true(fread(contents.text, 1, sizeof(contents.text), file) < sizeof(contents.text));
	fclose(file);
	return contents;
}
