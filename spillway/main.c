#include <string.h>

#include "core/setup/log.h"
#include "core/setup/text.h"
#include "spillway/arguments.h"
#include "spillway/commands.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv, const char *config);
	const char *summary;
} commands[] = {
	{"up", command_up, "start a whole cluster on this machine, or whatever has died in it"},
	{"down", command_down, "unmount and stop such a cluster, keeping its data"},
	{"status", command_status, "show every server and mount"},
	{"drain", command_drain, "move the clients off a forwarding server, to stop it"},
	{"qos", command_qos, "limit the bandwidth or operations of a job or a user, or weight it"},
	{"assign", command_assign, "give a job its own forwarders"},
	{"top", command_top, "show who is using the servers now"},
	{"report", command_report, "tell what a job read and wrote, and how to make that faster"},
	{"run", command_run, "run a program with LIBIO"},
	{"env", command_env, "print what run would set, for eval"},
	{"job", command_job, "give a job its directory, input and images, as a scheduler does"},
};

static int help(void)
{
	puts("Usage: spillway [-c FILE] COMMAND [ARGUMENT...]\n"
	     "Runs and watches a Spillway cluster.\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-8s %s\n", commands[i].name, commands[i].summary);
	return command_help(
		"\n"
		"  -c, --config FILE  the config; else $SPILLWAY_CONF, else /etc/spillway.conf\n"
		"  -h, --help         show this; after COMMAND, show its options\n"
		"  -V, --version      show the version\n"
		"\n"
		"To try it out: spillway up /tmp/cluster\n");
}

static int dispatch(int argc, char **argv, const char *config)
{
	struct text_guess guess = {.typed = argv[0]};

	optind = 0; /* getopt starts afresh */
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[0], commands[i].name))
			return commands[i].run(argc, argv, config);
		text_guess_offer(&guess, commands[i].name);
	}
	if (!strcmp(argv[0], "help"))
		return help();
	log_error("unknown command \"%s\"; %s", text_brief(argv[0]).text,
		  text_guess_advice(&guess).text);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {COMMON_OPTIONS};
	const char *config = NULL;
	int option;

	log_start("spillway");
	while ((option = getopt_long(argc, argv, "+:c:hV", options, NULL)) != -1) {
		switch (option) {
		case 'c':
			config = optarg;
			break;
		case 'h':
			return help();
		case 'V':
			return command_version("spillway");
		default:
			return command_bad_option("spillway", option, argv, options);
		}
	}
	if (optind == argc)
		return command_bad_usage("spillway", "no command was given");
	return dispatch(argc - optind, argv + optind, config);
}
