#include "hadash/arguments.h"

#include <string.h>

int arguments_help(const char *text)
{
	fputs(text, stdout);
	return command_help(
		"\n"
		"  -c, --config FILE  the config; else $SPILLWAY_CONF, else /etc/spillway.conf\n"
		"      --group NAME   the group, in place of the config's or the mount's\n"
		"      --json         print JSON\n"
		"      --help         show this\n"
		"  -V, --version      show the version\n");
}

static int count_operands(const struct syntax *syntax, const struct arguments *arguments)
{
	if (arguments->count < syntax->fewest)
		return command_bad_usage(syntax->command, "an operand is missing");
	if (syntax->most != ANY_NUMBER && arguments->count > syntax->most)
		return command_bad_usage(syntax->command, "unexpected argument \"%s\"",
					 arguments->operands[syntax->most]);
	return 0;
}

bool arguments_parse(const struct syntax *syntax, int argc, char **argv, void *context,
		     struct options *options, struct arguments *arguments)
{
	static const struct option common[] = {COMMON_OPTIONS};
	const struct option *table = syntax->options ?: common;
	const char *own = syntax->letters ?: "";
	char letters[64];

	snprintf(letters, sizeof(letters), "%s:c:hV%s", *own == '+' ? "+" : "",
		 own + (*own == '+'));
	*arguments = (struct arguments){0};
	optind = 0; /* getopt starts afresh */
	for (int option; (option = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
		if (option == OPTION_HELP || option == 'V' ||
		    (option == 'h' && !strchr(own, 'h'))) {
			arguments->status = option == 'V' ? command_version("hadash")
							  : arguments_help(syntax->help);
			return false;
		}
		if (option == 'c')
			options->config = optarg;
		else if (option == OPTION_GROUP)
			options->group = optarg;
		else if (option == OPTION_JSON)
			options->json = true;
		else if (option == '?' || option == ':')
			arguments->status =
				command_bad_option(syntax->command, option, argv, table);
		else
			arguments->status = syntax->take(context, option, optarg);
		if (arguments->status)
			return false;
	}
	arguments->operands = argv + optind;
	arguments->count = argc - optind;
	arguments->status = count_operands(syntax, arguments);
	return !arguments->status;
}
