/* LIBIO's start and end in a process, and its fresh start in a child. */
#pragma once

#include <stdbool.h>

/* Closes every connection and forgets every descriptor. No call is under way. */
void life_forget_all(void);

/* Sends what is staged, and writes the report. */
void life_end(void);

/* From then on nothing is staged, since nobody would send it. */
bool life_has_ended(void);
