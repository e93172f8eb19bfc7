/*
 * Finding the rest of Spillway from where this program is: in an installed tree, wherever that
 * has been moved, or in the build tree. $PATH has no say, so versions never mix.
 */
#pragma once

#include "core/setup/files.h"

/* `source` is the directory of the source tree that builds the file. */
int locate_program(const char *source, const char *name, struct path *found,
		   struct problem *problem);
int locate_command(const char *source, const char *name, struct path *found,
		   struct problem *problem);
int locate_library(const char *source, const char *name, struct path *found,
		   struct problem *problem);
