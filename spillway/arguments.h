/* The command line of a subcommand, with the options that all of them have. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "core/setup/command.h"

/* The last entries of every table of options. */
#define COMMON_OPTIONS                                                                             \
	{"config", required_argument, NULL, 'c'}, {"help", no_argument, NULL, 'h'},                \
		{"version", no_argument, NULL, 'V'},                                               \
	{                                                                                          \
		0                                                                                  \
	}

/* Options that have no letter count from here. */
#define FIRST_LONG_OPTION 256

enum operands {
	OPERANDS_NONE,
	OPERANDS_OPTIONAL,  /* at most one, anywhere among the options */
	OPERANDS_DIRECTORY, /* exactly one, anywhere among the options */
	OPERANDS_ONE,	    /* the same, of any kind */
	OPERANDS_COMMAND,   /* a program and its arguments, which end the options */
};

struct syntax {
	const char *command; /* "spillway up" */
	const char *help;
	const struct option *options;
	enum operands operands;

	/* Takes one of the subcommand's own options. Returns 0, or complains and returns a status.
	 */
	int (*take)(void *context, int option, const char *value);
};

struct arguments {
	const char *config; /* set by the caller, and again by -c */
	char **operands;
	int status; /* to exit with, if the subcommand is not to run */
};

/* Returns false if all is said: after --help, --version or a complaint. */
bool arguments_parse(const struct syntax *syntax, int argc, char **argv, void *context,
		     struct arguments *arguments);

/* A `take` for a subcommand whose only option is a switch. The context is a bool. */
int arguments_take_switch(void *context, int option, const char *value);

/* Reads a user's name or number. Returns 0, or complains and returns a status. */
int arguments_take_user(const char *command, const char *value, int64_t *uid);
