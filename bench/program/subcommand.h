/* The subcommands of spillway-bench, and what they share to read their options. */
#pragma once

#include <stdint.h>

#include "bench/program/team.h"
#include "core/setup/command.h"

struct subcommand {
	const char *name;
	const char *summary;
	const char *help;
	/* Runs on every rank. Gives the same exit status on all, and the problem if it isn't 0. */
	int (*run)(const struct team *team, int argc, char **argv, struct problem *problem);
};

extern const struct subcommand data_command;
extern const struct subcommand meta_command;
extern const struct subcommand checkpoint_command;
extern const struct subcommand load_command;

/* Stands for --json in a call to `take`. Other long options have higher numbers. */
#define OPTION_JSON 256

/*
 * Calls `take` for each option that getopt_long(3)'s `letters` and `words` allow, and stops at the
 * first error. Any other argument is an error. With no `words`, the only one is --json.
 */
int options_read(int argc, char **argv, const char *letters, const struct option *words,
		 int (*take)(void *settings, int option, const char *value,
			     struct problem *problem),
		 void *settings, struct problem *problem);

/* Reads the value of an option that is a size or a count: above 0, with an optional unit. */
int option_number(int option, const char *value, uint64_t *number, struct problem *problem);
