#pragma once

#include "spillway/roster.h"

/* Prints the first `count` members, which are running, and what a newcomer could type next. */
void welcome(const char *directory, const struct roster *roster, size_t count);
