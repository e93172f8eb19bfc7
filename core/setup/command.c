#include "core/setup/command.h"

#include <string.h>

#include "core/setup/log.h"
#include "core/setup/text.h"

int command_version(const char *program)
{
	printf("%s (Spillway) %s\n", program, SPILLWAY_VERSION);
	return command_finish(EXIT_SUCCESS);
}

int command_help(const char *text)
{
	fputs(text, stdout);
	return command_finish(EXIT_SUCCESS);
}

int command_bad_usage(const char *command, const char *format, ...)
{
	struct problem problem;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem.text, sizeof(problem.text), format, arguments);
	va_end(arguments);
	log_error("%s; see '%s --help'", problem.text, command);
	return EXIT_USAGE;
}

/* `typed` is "--name" or "--name=value", and getopt_long() knows no such name. */
static int bad_long_option(const char *command, const char *typed, const struct option *options)
{
	struct text_excerpt option = text_excerpt(typed, strcspn(typed, "="));
	struct text_guess guess = {.typed = option.text + strspn(option.text, "-")};

	for (; options->name; options++)
		text_guess_offer(&guess, options->name);
	if (!guess.best)
		return command_bad_usage(command, "unknown option %s", option.text);
	log_error("unknown option %s; did you mean --%s?", option.text, guess.best);
	return EXIT_USAGE;
}

int command_bad_option(const char *command, int result, char *const argv[],
		       const struct option *options)
{
	const char *typed = argv[optind - 1];

	if (result == ':')
		return command_bad_usage(command, "%s needs a value", typed);
	if (!optopt)
		return bad_long_option(command, typed, options);
	for (; options->name; options++)
		if (options->val == optopt && !strncmp(typed, "--", 2))
			return command_bad_usage(command, "--%s takes no value", options->name);
	return command_bad_usage(command, "unknown option -%c", optopt);
}

int command_fail(const struct problem *problem)
{
	log_error("%s", problem->text);
	return EXIT_FAILURE;
}

int command_finish(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	log_error("cannot write to standard output: %m");
	return EXIT_FAILURE;
}
