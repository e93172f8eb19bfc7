/* The subcommands. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

#include "hadash/arguments.h"

int command_stat(int argc, char **argv, struct options *options);
