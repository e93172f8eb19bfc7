/* rofs: its command line. */
#include <errno.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>

#include "core/setup/text.h"
#include "rofs/command/command.h"

#define NO_LABEL (-1)
#define ANY_NUMBER INT_MAX

static const struct command {
	const char *name;
	subcommand *run;
	const char *usage;
	const char *summary;
	const char *options; /* the letters of those that it takes, as in `options` below */
	int least, most;     /* operands */
	int label;	     /* which of them is NAME[:VERSION] */
} commands[] = {
	{"build", run_build, "DIR NAME[:VERSION]",
	 "Make an image of a directory, and copy it to every server", "OSQJ", 2, 2, 1},
	{"publish", run_publish, "IMAGE NAME[:VERSION]",
	 "Copy a ready image to every server; for administrators", "SRJ", 2, 2, 1},
	{"list", run_list, "", "Show the images that you may mount", "PJ", 0, 0, NO_LABEL},
	{"share", run_share, "NAME[:VERSION] GROUP|everyone|nobody",
	 "Say who beside its owner may read an image", "J", 2, 2, 0},
	{"verify", run_verify, "NAME[:VERSION]", "Check every server's copy against its digest",
	 "J", 1, 1, 0},
	{"remove", run_remove, "NAME:VERSION", "Remove a version that nobody uses", "J", 1, 1, 0},
	{"mount", run_mount, "NAME[:VERSION]",
	 "Mount an image, or share its mount, and print the path", "TJ", 1, 1, 0},
	{"umount", run_umount, "NAME|DIR", "Undo one mount; the last one unmounts", "TFA", 0, 1,
	 NO_LABEL},
	{"status", run_status, "", "Show this node's mounts", "J", 0, 0, NO_LABEL},
	{"trace", run_trace, "NAME[:VERSION] -o TRACE -- COMMAND...",
	 "Record which of an image's files a command reads", "oT", 2, ANY_NUMBER, 0},
	{"url", run_url, "NAME[:VERSION]", "Print an iscsi:// URL for any initiator", "J", 1, 1, 0},
};

static const struct known_option {
	struct option option;
	const char *help;
} known_options[] = {
	{{"order-by", required_argument, NULL, 'O'},
	 "    --order-by TRACE  lay out the traced files together, for a quick start"},
	{{"share", required_argument, NULL, 'S'},
	 "    --share WHO       a group, or everyone; else it is yours alone"},
	{{"quick", no_argument, NULL, 'Q'},
	 "    --quick           pack many times faster, into a larger image"},
	{{"raw", no_argument, NULL, 'R'},
	 "    --raw             serve the file as a disk, whatever it holds"},
	{{"all", no_argument, NULL, 'P'},
	 "    --all             also versions that some server has yet to get"},
	{{"output", required_argument, NULL, 'o'}, "-o, --output TRACE    the file to write"},
	{{"at", required_argument, NULL, 'T'},
	 "    --at DIR          instead of NAME under [rofs] mount"},
	{{"force", no_argument, NULL, 'F'},
	 "    --force           unmount it though it is shared or busy"},
	{{"all", no_argument, NULL, 'A'},
	 "    --all             by force, all your mounts; as root, everyone's"},
	{{"json", no_argument, NULL, 'J'}, "    --json            print JSON"},
	{{"config", required_argument, NULL, 'c'},
	 "-c, --config FILE     the config; else $SPILLWAY_CONF, else /etc/spillway.conf"},
	{{"help", no_argument, NULL, 'h'}, "    --help            print this"},
	{{"version", no_argument, NULL, 'V'}, "    --version         print the version"},
};

/* With no command, these are the options that may come before one. */
static bool takes(const struct command *command, int letter)
{
	return strchr("chV", letter) || (command && strchr(command->options, letter));
}

static int print_help(const struct command *command)
{
	if (command) {
		printf("Usage: rofs %s [OPTION]...%s%s\n%s.\n", command->name,
		       *command->usage ? " " : "", command->usage, command->summary);
	} else {
		puts("Usage: rofs [-c FILE] COMMAND [ARGUMENT]...\n"
		     "Read-only images of software and data, which nodes mount as if on a local "
		     "disk.\n");
		for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
			printf("  %-9s%s\n", commands[i].name, commands[i].summary);
	}
	puts("");
	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++)
		if (takes(command, known_options[i].option.val))
			printf("  %s\n", known_options[i].help);
	return command_finish(EXIT_SUCCESS);
}

static void take_option(struct call *call, int letter)
{
	const struct {
		int letter;
		const char **value;
	} values[] = {{'O', &call->order_by},
		      {'S', &call->share},
		      {'o', &call->output},
		      {'T', &call->at},
		      {'c', &call->config_path}};

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		if (values[i].letter == letter)
			*values[i].value = optarg;
	call->quick |= letter == 'Q';
	call->raw |= letter == 'R';
	call->all |= letter == 'P' || letter == 'A';
	call->force |= letter == 'F';
	call->json |= letter == 'J';
}

/* Returns an exit status, or -1 to go on. */
static int read_options(const struct command *command, const char *name, int argc, char **argv,
			struct call *call)
{
	const char *letters = !command ? "+:c:hV" : takes(command, 'o') ? ":c:hVo:" : ":c:hV";
	struct option options[ARRAY_SIZE(known_options) + 1] = {0};

	for (size_t i = 0, count = 0; i < ARRAY_SIZE(known_options); i++)
		if (takes(command, known_options[i].option.val))
			options[count++] = known_options[i].option;
	optind = 0;
	for (int letter; (letter = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
		if (letter == 'h')
			return print_help(command);
		if (letter == 'V')
			return command_version("rofs");
		if (letter == '?' || letter == ':')
			return command_bad_option(name, letter, argv, options);
		if (optarg && !*optarg)
			return command_bad_usage(name, "an option has an empty value");
		take_option(call, letter);
	}
	call->operands = argv + optind;
	return -1;
}

static int run(const struct command *command, int argc, char **argv, struct call *call)
{
	struct path name = path_format("rofs %s", command->name);
	int status = read_options(command, name.text, argc, argv, call);
	int count = argc - optind;

	if (status >= 0)
		return status;
	if (count > command->most)
		return command_bad_usage(name.text, "unexpected argument \"%s\"",
					 call->operands[command->most]);
	if (count < command->least || (count && !*call->operands[0]))
		return command_bad_usage(name.text, "%s needs %s", command->name, command->usage);
	if (command->label != NO_LABEL &&
	    label_parse(call->operands[command->label], &call->label, &call->problem))
		return command_bad_usage(name.text, "%s", call->problem.text);
	if (sodium_init() < 0 ||
	    config_load(call->config_path, false, &call->config, &call->problem))
		return command_fail(&call->problem);
	status = call->config.rofs.service.servers.count
			 ? command->run(call)
			 : problem_set(&call->problem, -EINVAL,
				       "%s: [rofs] has no \"servers\"; add it", call->config.path);
	show_progress(NULL);
	config_free(&call->config);
	fflush(stdout);
	return command_finish(status < 0 ? command_fail(&call->problem) : status);
}

int main(int argc, char **argv)
{
	static struct call call;

	log_start("rofs");
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);

	int status = read_options(NULL, "rofs", argc, argv, &call);

	if (status >= 0)
		return status;
	struct text_guess guess = {.typed = call.operands[0]};

	if (!guess.typed)
		return command_bad_usage("rofs", "no command was given");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(guess.typed, commands[i].name))
			return run(&commands[i], argc - optind, call.operands, &call);
		text_guess_offer(&guess, commands[i].name);
	}
	log_error("unknown command \"%s\"; %s", text_brief(guess.typed).text,
		  text_guess_advice(&guess).text);
	return EXIT_USAGE;
}
