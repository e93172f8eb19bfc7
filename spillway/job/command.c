/* The command line of spillway job. */
#include <errno.h>

#include "core/setup/size.h"
#include "core/setup/text.h"
#include "spillway/arguments.h"
#include "spillway/commands.h"
#include "spillway/job/verbs.h"

#define GRACE_DEFAULT 600 /* seconds */
#define SECONDS_MAX (UINT64_C(3650) * 24 * 3600)

enum {
	OPTION_SCRIPT = FIRST_LONG_OPTION,
	OPTION_USER,
	OPTION_GROUP,
	OPTION_CAPACITY,
	OPTION_VERBATIM,
	OPTION_NODE,
	OPTION_WAIT,
	OPTION_HURRY,
	OPTION_FORCE,
	OPTION_OR_KEEP,
	OPTION_ALIVE,
	OPTION_ONLY,
	OPTION_GRACE,
	OPTION_DISCARD_AFTER,
	OPTION_LOCAL,
	OPTION_JSON,
};

#define OPTIONS(...) ((const struct option[]){__VA_ARGS__ __VA_OPT__(, ) COMMON_OPTIONS})
#define SWITCH(name, number)                                                                       \
	{                                                                                          \
		name, no_argument, NULL, number                                                    \
	}
#define SETTING(name, number)                                                                      \
	{                                                                                          \
		name, required_argument, NULL, number                                              \
	}

#define JSON_HELP "      --json           print JSON\n"
#define NODE_HELP "      --node NAME      this node's name; by default its host name\n"
#define WAIT_HELP "      --wait TIME      how long its nodes get to detach; 120s\n"

static const struct verb {
	const char *name, *operand, *summary;
	job_verb *run;
	const struct option *options;
	const char *help;
} verbs[] = {
	{"check", "SCRIPT", "say what is wrong with a script's #BB_LUA lines", job_check, OPTIONS(),
	 ""},
	{"setup", "JOBID", "make the job's directory and record", job_setup,
	 OPTIONS(SETTING("script", OPTION_SCRIPT), SETTING("user", OPTION_USER),
		 SETTING("group", OPTION_GROUP), SETTING("capacity", OPTION_CAPACITY),
		 SWITCH("verbatim", OPTION_VERBATIM)),
	 "      --script FILE    take the directives from FILE, or with - from stdin\n"
	 "      --user USER      whose job it is; by default yours\n"
	 "      --group GROUP    its group; by default the user's\n"
	 "      --capacity SIZE  its capacity, whatever the script says\n"
	 "      --verbatim       %j and its kin have been replaced already\n"},
	{"stage-in", "JOBID", "copy its input in, with its user's rights", job_stage_in, OPTIONS(),
	 ""},
	{"env", "JOBID", "print the variables that it needs", job_env,
	 OPTIONS(SETTING("script", OPTION_SCRIPT), SWITCH("json", OPTION_JSON)),
	 "      --script FILE    go by FILE, and ask no server\n" JSON_HELP},
	{"start", "JOBID", "assign its forwarders, just before it runs", job_start, OPTIONS(), ""},
	{"attach", "JOBID", "mount its images on this node", job_attach,
	 OPTIONS(SETTING("node", OPTION_NODE)), NODE_HELP},
	{"detach", "JOBID", "say that it has ended on this node, and unmount", job_detach,
	 OPTIONS(SETTING("node", OPTION_NODE)), NODE_HELP},
	{"stage-out", "JOBID", "copy its output out, once its nodes have detached", job_stage_out,
	 OPTIONS(SETTING("wait", OPTION_WAIT)), WAIT_HELP},
	{"teardown", "JOBID", "remove its directory, unless that would lose output", job_teardown,
	 OPTIONS(SWITCH("hurry", OPTION_HURRY), SWITCH("force", OPTION_FORCE),
		 SWITCH("or-keep", OPTION_OR_KEEP), SETTING("wait", OPTION_WAIT)),
	 "      --hurry          its output is not wanted, unless a stage-out has failed\n"
	 "      --force          remove it in any case, and at once\n"
	 "      --or-keep        if it must be kept, warn and succeed\n" WAIT_HELP},
	{"sweep", NULL, "stage out and tear down the jobs that the scheduler has lost", job_sweep,
	 OPTIONS(SETTING("alive", OPTION_ALIVE), SETTING("only", OPTION_ONLY),
		 SETTING("grace", OPTION_GRACE), SETTING("discard-after", OPTION_DISCARD_AFTER),
		 SWITCH("local", OPTION_LOCAL), SETTING("node", OPTION_NODE)),
	 "      --alive JOBIDS   the jobs to leave alone, or with - those on stdin; required\n"
	 "      --only PATTERN   also leave those whose id does not match, as '+([0-9])'\n"
	 "      --grace TIME     also leave those that changed within TIME; 10m\n"
	 "      --discard-after TIME\n"
	 "                       remove data that has been kept for TIME, as 14d\n"
	 "      --local          only detach such jobs from this node\n" NODE_HELP},
	{"list", NULL, "show your jobs; to an administrator, all", job_list,
	 OPTIONS(SWITCH("json", OPTION_JSON)), JSON_HELP},
	{"show", "JOBID", "show a job, its directives, and why it failed", job_show,
	 OPTIONS(SWITCH("json", OPTION_JSON)), JSON_HELP},
	{"pool", NULL, "print the pool's name, and the bytes that jobs can have", job_pool,
	 OPTIONS(SWITCH("json", OPTION_JSON)), JSON_HELP},
};

struct parsing {
	struct path command;
	struct wishes wishes;
};

static int take_time(const struct parsing *parsing, const char *typed, uint64_t *seconds)
{
	static const char units[] = "smhd";
	static const uint64_t sizes[] = {1, 60, 3600, 86400};
	int digits = (int)strspn(typed, "0123456789");
	const char *unit = strchr(units, typed[digits] ?: 's');

	if (!unit || (typed[digits] && typed[digits + 1]) ||
	    number_parse(path_format("%.*s", digits, typed).text, 0,
			 SECONDS_MAX / sizes[unit - units], seconds))
		return command_bad_usage(parsing->command.text,
					 "\"%s\" is no time; give one as 90s, 10m, 12h or 14d",
					 text_brief(typed).text);
	*seconds *= sizes[unit - units];
	return 0;
}

static int check_name(const struct parsing *parsing, const char *what, const char *typed)
{
	if (job_name_is_valid(typed))
		return 0;
	return command_bad_usage(parsing->command.text,
				 "\"%s\" is no %s; use up to %d letters, digits and \"_.-+[]@\"",
				 text_brief(typed).text, what, JOB_ID_MAX);
}

static int take_capacity(struct parsing *parsing, const char *typed)
{
	uint64_t *capacity = &parsing->wishes.capacity;

	if (size_parse(typed, capacity) || (*capacity && *capacity < PLAN_CAPACITY_MIN) ||
	    *capacity > PLAN_CAPACITY_MAX)
		return command_bad_usage(parsing->command.text,
					 "--capacity takes a size from 4KiB to 1024PiB; not \"%s\"",
					 text_brief(typed).text);
	return 0;
}

static int take_option(void *context, int option, const char *value)
{
	struct parsing *parsing = context;
	struct wishes *wishes = &parsing->wishes;

	wishes->is_verbatim |= option == OPTION_VERBATIM;
	wishes->hurries |= option == OPTION_HURRY;
	wishes->forces |= option == OPTION_FORCE;
	wishes->may_keep |= option == OPTION_OR_KEEP;
	wishes->is_local |= option == OPTION_LOCAL;
	wishes->json |= option == OPTION_JSON;
	wishes->script = option == OPTION_SCRIPT ? value : wishes->script;
	wishes->user = option == OPTION_USER ? value : wishes->user;
	wishes->group = option == OPTION_GROUP ? value : wishes->group;
	wishes->alive = option == OPTION_ALIVE ? value : wishes->alive;
	wishes->only = option == OPTION_ONLY ? value : wishes->only;
	switch (option) {
	case OPTION_NODE:
		return check_name(parsing, "node's name", wishes->node = value);
	case OPTION_CAPACITY:
		return take_capacity(parsing, value);
	case OPTION_WAIT:
		return take_time(parsing, value, &wishes->wait);
	case OPTION_GRACE:
		return take_time(parsing, value, &wishes->grace);
	case OPTION_DISCARD_AFTER:
		return take_time(parsing, value, &wishes->keep);
	default:
		return 0;
	}
}

static int take_operand(const struct verb *verb, struct parsing *parsing, const char *operand)
{
	struct wishes *wishes = &parsing->wishes;
	const char *command = parsing->command.text;

	if (verb->run == job_sweep && !wishes->alive)
		return command_bad_usage(command,
					 "name the jobs that are alive, or say --alive ''");
	if (verb->run == job_setup && !wishes->script && !wishes->capacity)
		return command_bad_usage(command, "give --script or --capacity");
	if (verb->run == job_check) {
		wishes->script = operand;
		return 0;
	}
	wishes->id = operand;
	return operand ? check_name(parsing, "job's id", operand) : 0;
}

static int run(const struct verb *verb, int argc, char **argv, const char *config_path)
{
	struct parsing parsing = {
		path_format("spillway job %s", verb->name),
		{.wait = NODES_WAIT_DEFAULT, .grace = GRACE_DEFAULT, .keep = UINT64_MAX}};
	struct path help = path_format("Usage: %s [OPTION]...%s%s\nUse it to %s.\n\n%s"
				       "  -c, --config FILE    the config\n",
				       parsing.command.text, verb->operand ? " " : "",
				       verb->operand ?: "", verb->summary, verb->help);
	struct syntax syntax = {parsing.command.text, help.text, verb->options,
				verb->operand ? OPERANDS_ONE : OPERANDS_NONE, take_option};
	struct arguments arguments = {.config = config_path};
	struct problem problem = {"the output is incomplete"};
	struct config config;

	if (!arguments_parse(&syntax, argc, argv, &parsing, &arguments))
		return arguments.status;

	int status = take_operand(verb, &parsing, arguments.operands[0]);

	if (status)
		return status;
	if (config_load(arguments.config, false, &config, &problem))
		return command_fail(&problem);
	parsing.wishes.config = &config;
	status = verb->run(&parsing.wishes, &problem) ? command_fail(&problem) : EXIT_SUCCESS;
	config_free(&config);
	return command_finish(status);
}

static int help(void)
{
	puts("Usage: spillway job COMMAND [OPTION]... [JOBID]\n"
	     "Gives a job a directory in HADAFS, its input and its images, and takes its output.\n"
	     "A scheduler runs these in their order. Each can be run again.\n");
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		printf("  %-10s %s\n", verbs[i].name, verbs[i].summary);
	return command_help("\nAfter COMMAND, --help shows its options. See spillway-job(1).\n");
}

int command_job(int argc, char **argv, const char *config)
{
	static const struct option options[] = {COMMON_OPTIONS};
	int option;

	while ((option = getopt_long(argc, argv, "+:c:hV", options, NULL)) == 'c')
		config = optarg;
	if (option != -1)
		return option == 'h'   ? help()
		       : option == 'V' ? command_version("spillway")
				       : command_bad_option("spillway job", option, argv, options);
	if (optind == argc)
		return command_bad_usage("spillway job", "no command was given");
	argc -= optind;
	argv += optind;
	optind = 0;

	struct text_guess guess = {.typed = argv[0]};

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
		if (!strcmp(argv[0], verbs[i].name))
			return run(&verbs[i], argc, argv, config);
		text_guess_offer(&guess, verbs[i].name);
	}
	log_error("unknown command \"job %s\"; %s", text_brief(argv[0]).text,
		  text_guess_advice(&guess).text);
	return EXIT_USAGE;
}
