/*
 * A failure in words, for the cases where an errno can't say enough. The text is one line that
 * names the object, the cause and the way out. The command that prints it adds its own name.
 */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "core/util.h"

struct problem {
	char text[768];
};

/* Fills `problem`, which may be NULL, and returns `error`. */
static inline PRINTF_LIKE(3, 4) int problem_set(struct problem *problem, int error,
						const char *format, ...)
{
	va_list arguments;

	if (!problem)
		return error;
	va_start(arguments, format);
	vsnprintf(problem->text, sizeof(problem->text), format, arguments);
	va_end(arguments);
	return error;
}
