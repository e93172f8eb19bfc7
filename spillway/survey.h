/* Asking servers and mounts how they are, all at once, without waiting long for any. */
#pragma once

#include <errno.h>

#include "spillway/roster.h"

/* A mount's error when nothing is mounted on its path. */
#define SURVEY_NOT_MOUNTED (-ENODEV)

/* Sets each member's error, and its report or problem. Call it with no other thread running. */
void survey(struct member *members, size_t count);
