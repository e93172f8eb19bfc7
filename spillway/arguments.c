#include "spillway/arguments.h"

#include <pwd.h>
#include <string.h>

#include "core/setup/size.h"
#include "core/setup/text.h"

static int check_operands(const struct syntax *syntax, char **operands)
{
	switch (syntax->operands) {
	case OPERANDS_COMMAND:
		return *operands ? 0 : command_bad_usage(syntax->command, "no program was given");
	case OPERANDS_DIRECTORY:
	case OPERANDS_ONE:
		if (!*operands || !**operands)
			return command_bad_usage(syntax->command, "no %s was given",
						 syntax->operands == OPERANDS_ONE ? "argument"
										  : "directory");
		operands++;
		break;
	case OPERANDS_OPTIONAL:
		operands += *operands != NULL;
		break;
	case OPERANDS_NONE:
		break;
	}
	if (*operands)
		return command_bad_usage(syntax->command, "unexpected argument \"%s\"", *operands);
	return 0;
}

bool arguments_parse(const struct syntax *syntax, int argc, char **argv, void *context,
		     struct arguments *arguments)
{
	const char *letters = syntax->operands == OPERANDS_COMMAND ? "+:c:hV" : ":c:hV";
	int option;

	while ((option = getopt_long(argc, argv, letters, syntax->options, NULL)) != -1) {
		switch (option) {
		case 'c':
			arguments->config = optarg;
			break;
		case 'h':
			arguments->status = command_help(syntax->help);
			return false;
		case 'V':
			arguments->status = command_version("spillway");
			return false;
		case '?':
		case ':':
			arguments->status =
				command_bad_option(syntax->command, option, argv, syntax->options);
			return false;
		default:
			arguments->status = syntax->take(context, option, optarg);
			if (arguments->status)
				return false;
		}
	}
	arguments->operands = argv + optind;
	arguments->status = check_operands(syntax, arguments->operands);
	return !arguments->status;
}

int arguments_take_switch(void *context, int option UNUSED, const char *value UNUSED)
{
	*(bool *)context = true;
	return 0;
}

int arguments_take_user(const char *command, const char *value, int64_t *uid)
{
	const struct passwd *entry = getpwnam(value);
	uint64_t number = entry ? entry->pw_uid : 0;

	if (!entry && number_parse(value, 0, UINT32_MAX - 1, &number))
		return command_bad_usage(command,
					 "there is no user \"%s\"; give a name or a number",
					 text_brief(value).text);
	*uid = (int64_t)number;
	return 0;
}
