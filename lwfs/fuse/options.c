#include "lwfs/fuse/options.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>

#include "core/setup/command.h"
#include "core/setup/config.h"
#include "core/setup/size.h"
#include "core/setup/text.h"
#include "lwfs/fuse/mount.h"

/* For how many seconds a soft mount waits. */
#define SOFT_USUAL "30"
#define SOFT_MAX 86400
#define RETRY_MAX 10000

static const char *const for_the_kernel[] = {
	"ro",	   "rw",	"suid",	       "nosuid",       "dev",		"nodev",
	"exec",	   "noexec",	"sync",	       "dirsync",      "async",		"atime",
	"noatime", "context=*", "fscontext=*", "defcontext=*", "rootcontext=*", NULL,
};

/* These speak to mount(8) or systemd, or name what the mount does anyway. */
static const char *const for_others[] = {
	"defaults",    "auto",		"noauto",      "nofail",   "_netdev",
	"user",	       "user=*",	"users",       "nouser",   "owner",
	"group",       "comment=*",	"x-*",	       "relatime", "norelatime",
	"strictatime", "nodiratime",	"allow_other", "lazytime", "default_permissions",
	"diratime",    "nostrictatime", "nolazytime",  "X-*",	   "fg",
	"intr",	       "nointr",	"silent",      "loud",	   NULL,
};

static bool is_among(const char *const *patterns, const char *option)
{
	while (*patterns && fnmatch(*patterns, option, 0) != 0)
		patterns++;
	return *patterns;
}

/* Takes away double quotes that enclose the whole of `value`, which may be NULL. */
static char *unquote(char *value)
{
	char *closing = value && *value == '"' ? strchr(value + 1, '"') : NULL;

	if (!closing || closing[1])
		return value;
	*closing = '\0';
	return value + 1;
}

static int read_seconds(const char *command, const char *name, const char *value, unsigned most,
			unsigned *seconds)
{
	char *end = NULL;
	unsigned long number =
		value && isdigit((unsigned char)*value) ? strtoul(value, &end, 10) : 0;

	if (!number || number > most || (*end && strcasecmp(end, "s") != 0))
		return command_bad_usage(command, "%s= needs a number of seconds, from 1 to %u",
					 name, most);
	*seconds = (unsigned)number;
	return -1;
}

/* Returns 0 if it is none of these. */
static int read_waiting(const char *command, struct text_guess *guess, const char *value,
			struct mount_options *options)
{
	text_guess_offer(guess, "failover");
	text_guess_offer(guess, "hard");
	text_guess_offer(guess, "soft");
	if (strcasecmp(guess->typed, "failover") == 0)
		return read_seconds(command, "failover", value, FAILOVER_MAX, &options->failover);
	if (strcasecmp(guess->typed, "soft") == 0)
		return read_seconds(command, "soft", value ?: SOFT_USUAL, SOFT_MAX,
				    &options->patience);
	if (strcasecmp(guess->typed, "hard") != 0)
		return 0;
	options->patience = 0;
	return value ? command_bad_usage(command, "hard takes no value") : -1;
}

static int read_option(const char *command, char *option, struct mount_options *options)
{
	const struct {
		const char *name;
		const char **field;
	} own[] = {
		{"config", &options->config},	  {"consistency", &options->consistency},
		{"key", &options->key},		  {"log_file", &options->log_file},
		{"pid_file", &options->pid_file},
	};

	if (is_among(for_the_kernel, option))
		return fuse_opt_add_opt_escaped(&options->kernel, option) ? EXIT_FAILURE : -1;
	if (is_among(for_others, option))
		return -1;
	if (strcmp(option, "remount") == 0) {
		options->remount = true;
		return -1;
	}
	if (strcmp(option, "bg") == 0 && !options->sloppy)
		return command_bad_usage(command, "there is no bg; use nofail,retry=MINUTES");

	struct text_guess guess = {.typed = strsep(&option, "=")};

	text_guess_offer(&guess, "retry");
	if (strcasecmp(guess.typed, "retry") == 0)
		return option && !number_parse(unquote(option), 0, RETRY_MAX,
					       &options->retry_minutes)
			       ? -1
			       : command_bad_usage(command, "retry= takes minutes, from 0 to %d",
						   RETRY_MAX);
	options->has_own = true;

	int status = read_waiting(command, &guess, option, options);

	if (status)
		return status;
	for (size_t i = 0; i < ARRAY_SIZE(own); i++) {
		text_guess_offer(&guess, own[i].name);
		if (strcasecmp(guess.typed, own[i].name) != 0)
			continue;
		*own[i].field = option = unquote(option);
		return option && *option
			       ? -1
			       : command_bad_usage(command, "%s= needs a value", own[i].name);
	}
	return options->sloppy ? -1
			       : command_bad_usage(command, "unknown option \"%s\"; %s",
						   guess.typed, text_guess_advice(&guess).text);
}

/* Finds the first comma outside double quotes, or the end. NULL if a quote is left open. */
static char *end_of_option(char *option)
{
	bool quoted = false;

	for (; *option && (quoted || *option != ','); option++)
		quoted ^= *option == '"';
	return quoted ? NULL : option;
}

static int read_list(const char *command, char *list, struct mount_options *options)
{
	int status = -1;

	while (status < 0 && *(list += strspn(list, ", \t"))) {
		char *option = list;
		char *end = end_of_option(option);

		if (!end)
			return command_bad_usage(command, "the closing \" is missing in %s",
						 text_excerpt(option, strlen(option)).text);
		list = *end ? end + 1 : end;
		*end = '\0';
		status = read_option(command, option, options);
	}
	return status;
}

int mount_options_read(int argc, char **argv, const char *command, const char *help,
		       struct mount_options *options)
{
	static const struct option names[] = {
		{"config", required_argument, NULL, 'c'},
		{"options", required_argument, NULL, 'o'},
		{"pid-file", required_argument, NULL, 'P'},
		{"log-file", required_argument, NULL, 'L'},
		{"foreground", no_argument, NULL, 'F'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},
		{0},
	};
	int status = -1;

	for (int got;
	     status < 0 && (got = getopt_long(argc, argv, ":c:o:t:fhnsv", names, NULL)) > 0;) {
		if (got == 'c')
			options->config = optarg;
		else if (got == 'o')
			status = read_list(command, optarg, options);
		else if (got == 'P')
			options->pid_file = optarg;
		else if (got == 'L')
			options->log_file = optarg;
		else if (got == 'h')
			status = command_help(help);
		else if (got == 'V')
			status = command_version(command);
		else if (got == '?' || got == ':')
			status = command_bad_option(command, got, argv, names);
		options->foreground |= got == 'F';
		options->fake |= got == 'f';
		options->sloppy |= got == 's';
	}
	if (status >= 0 || optind == argc)
		return status;
	if (argc - optind != 2)
		return command_bad_usage(command, "give both what to mount and where, or neither");
	options->source = argv[optind];
	options->point = argv[optind + 1];
	return -1;
}
