/* A layout is shown and set as an extended attribute: "local", "striped" or "striped SIZE". */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "core/util.h"

#define LAYOUT_XATTR "system.hadafs.layout"
#define LAYOUT_TEXT_SIZE 64
#define STRIPE_SIZE_DEFAULT MIB

static inline bool stripe_size_is_valid(uint64_t size)
{
	return size && size % (4 * KIB) == 0 && size <= 1024 * MIB;
}

/* "local" or "striped 1M" */
struct layout_label {
	char text[LAYOUT_TEXT_SIZE];
};

static inline struct layout_label layout_label(uint32_t stripe_size)
{
	struct layout_label label = {"local"};

	if (stripe_size)
		sprintf(label.text, "striped %zu%c", stripe_size / (stripe_size % MIB ? KIB : MIB),
			stripe_size % MIB ? 'k' : 'M');
	return label;
}
