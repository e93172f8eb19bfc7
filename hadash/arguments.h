/* The command line of a subcommand, with the options that all of them have. */
#pragma once

#include <stdbool.h>

#include "core/setup/command.h"

/* These may stand before or after the subcommand. */
struct options {
	const char *config; /* NULL: $SPILLWAY_CONF, else /etc/spillway.conf */
	const char *group;  /* for a command with no path; NULL: the config's */
	bool json;
};

enum {
	OPTION_JSON = 256,
	OPTION_GROUP,
	FIRST_OWN_OPTION, /* a subcommand's options that have no letter count from here */
};

/* The last entries of every table of options. */
#define COMMON_OPTIONS                                                                             \
	{"config", required_argument, NULL, 'c'}, {"json", no_argument, NULL, OPTION_JSON},        \
		{"group", required_argument, NULL, OPTION_GROUP},                                  \
		{"help", no_argument, NULL, OPTION_HELP}, {"version", no_argument, NULL, 'V'},     \
	{                                                                                          \
		0                                                                                  \
	}

/* -h means this too, unless the subcommand has a use for that letter. */
#define OPTION_HELP 255

#define ANY_NUMBER (-1)

struct syntax {
	const char *command;	      /* "hadash du" */
	const char *help;	      /* the common options are added */
	const char *letters;	      /* its own, as for getopt; may be NULL */
	const struct option *options; /* NULL if it has only the common ones */
	int fewest, most;	      /* operands */

	/* Takes one of its own options. Returns 0, or complains and returns a status. */
	int (*take)(void *context, int option, const char *value);
};

struct arguments {
	char **operands; /* ended by NULL */
	int count;
	int status; /* to exit with, if the subcommand is not to run */
};

/* Returns false if all is said: after --help, --version or a complaint. */
bool arguments_parse(const struct syntax *syntax, int argc, char **argv, void *context,
		     struct options *options, struct arguments *arguments);

/* Prints `text` and the common options. Returns the exit status. */
int arguments_help(const char *text);
