#pragma once

#include <stdint.h>

#define KEY_SIZE 32

/* The cluster key, or a secret derived from it. */
struct key {
	uint8_t bytes[KEY_SIZE];
};
