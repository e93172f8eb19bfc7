/*
 * What every command does alike. Each call returns the exit status. Messages go through the log,
 * so log_start() comes first. `command` is what the user would put before --help: "spillway up".
 */
#pragma once

#include <getopt.h>

#include "core/problem.h"

#define EXIT_USAGE 2

/* Prints "lwfsd (Spillway) 0.1.0". */
int command_version(const char *program);

/* Prints the text of --help. */
int command_help(const char *text);

/* Says what is wrong with the command line, and points to --help. */
int command_bad_usage(const char *command, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * The same for the '?' or ':' that getopt_long() just returned as `result`. Its string of short
 * options must start with ':' (after any '+'), which also keeps it from printing.
 */
int command_bad_option(const char *command, int result, char *const argv[],
		       const struct option *options);

/* Prints `problem` as the command's error. */
int command_fail(const struct problem *problem);

/* Flushes stdout, and turns `status` into a failure if any output was lost. */
int command_finish(int status);
