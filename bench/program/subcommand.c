#include "bench/program/subcommand.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>

#include "core/setup/size.h"

static int refuse_option(char **argv, const char *letters, struct problem *problem)
{
	if (optopt == 0 || optopt == OPTION_JSON)
		return problem_set(problem, -EINVAL, "%s: unknown option", argv[optind - 1]);
	if (optopt > OPTION_JSON)
		return problem_set(problem, -EINVAL, "%s: needs a value", argv[optind - 1]);
	if (optopt != ':' && strchr(letters, optopt))
		return problem_set(problem, -EINVAL, "-%c: needs a value", optopt);
	return problem_set(problem, -EINVAL, "-%c: unknown option", optopt);
}

int options_read(int argc, char **argv, const char *letters, const struct option *words,
		 int (*take)(void *settings, int option, const char *value,
			     struct problem *problem),
		 void *settings, struct problem *problem)
{
	static const struct option only_json[] = {{"json", no_argument, NULL, OPTION_JSON}, {0}};
	int option;

	opterr = 0;
	while ((option = getopt_long(argc, argv, letters, words ?: only_json, NULL)) != -1) {
		int error = option == '?' ? refuse_option(argv, letters, problem)
					  : take(settings, option, optarg, problem);

		if (error)
			return error;
	}
	if (optind < argc)
		return problem_set(problem, -EINVAL, "%s: unexpected argument", argv[optind]);
	return 0;
}

int option_number(int option, const char *value, uint64_t *number, struct problem *problem)
{
	if (size_parse(value, number) || *number == 0)
		return problem_set(problem, -EINVAL,
				   "-%c %s: not a number above 0, such as 8 or 4k", option, value);
	return 0;
}
