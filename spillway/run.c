/* spillway run and spillway env: the same settings, for one program or for a shell. */
#include <errno.h>

#include "core/setup/config.h"
#include "core/setup/output.h"
#include "spillway/arguments.h"
#include "spillway/commands.h"
#include "spillway/job/images.h"
#include "spillway/preload.h"

/* As shells have them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

enum {
	OPTION_PLUGINS = FIRST_LONG_OPTION,
	OPTION_JSON
};

struct choices {
	bool plugins;
	bool json;
};

static int take_option(void *context, int option, const char *value UNUSED)
{
	struct choices *choices = context;

	choices->plugins |= option == OPTION_PLUGINS;
	choices->json |= option == OPTION_JSON;
	return 0;
}

static const struct syntax run_syntax = {
	.command = "spillway run",
	.help = "Usage: spillway run [-c FILE] [--plugins] [--] PROGRAM [ARGUMENT...]\n"
		"Runs PROGRAM with LIBIO added to LD_PRELOAD, so that its I/O on Spillway's "
		"mounts\n"
		"goes straight to the servers. The exit status is PROGRAM's.\n"
		"\n"
		"  -c, --config FILE  pass FILE on as $SPILLWAY_CONF, which LIBIO needs if "
		"nothing\n"
		"                     is mounted\n"
		"      --plugins      also take HDF5 and NetCDF files on HADAFS through its "
		"plugins\n",
	.options = (const struct option[]){{"plugins", no_argument, NULL, OPTION_PLUGINS},
					   COMMON_OPTIONS},
	.take = take_option,
	.operands = OPERANDS_COMMAND,
};

static const struct syntax env_syntax = {
	.command = "spillway env",
	.help = "Usage: eval \"$(spillway env [-c FILE] [--plugins])\"\n"
		"Prints the variables that 'spillway run' would set, as commands for a POSIX "
		"shell.\n"
		"\n"
		"  -c, --config FILE  also set $SPILLWAY_CONF to FILE\n"
		"      --plugins      as for 'spillway run'\n"
		"      --json         print them as a JSON object\n",
	.options = (const struct option[]){{"json", no_argument, NULL, OPTION_JSON},
					   {"plugins", no_argument, NULL, OPTION_PLUGINS},
					   COMMON_OPTIONS},
	.take = take_option,
};

/* The names of the variables that were set. */
struct variables {
	const char *names[3];
	size_t count;
};

/* A config that is named or needed must be good: its readers may have no way to say. */
static int export_config(const char *path, struct problem *problem)
{
	struct config config;
	int error = config_load(path, false, &config, problem);

	if (error)
		return error;
	if (setenv("SPILLWAY_CONF", config.path, true))
		error = problem_set(problem, -errno, "cannot set SPILLWAY_CONF: %m");
	config_free(&config);
	return error;
}

static int set_variables(const char *config, bool plugins, struct variables *set,
			 struct problem *problem)
{
	bool by_search;
	int error = preload_add(plugins, &by_search, problem);

	if (error)
		return error;
	*set = (struct variables){{"LD_PRELOAD"}, 1};
	if (by_search)
		set->names[set->count++] = "LD_LIBRARY_PATH";
	if (!config && !plugins)
		return 0;
	set->names[set->count++] = "SPILLWAY_CONF";
	return export_config(config, problem);
}

int command_run(int argc, char **argv, const char *config)
{
	struct arguments arguments = {.config = config};
	struct choices choices = {0};
	struct variables variables;
	struct problem problem;

	if (!arguments_parse(&run_syntax, argc, argv, &choices, &arguments))
		return arguments.status;
	if (set_variables(arguments.config, choices.plugins, &variables, &problem))
		return command_fail(&problem);
	const char *program = arguments.operands[0];

	images_warn_of_trouble();
	execvp(program, arguments.operands);
	if (errno == ENOENT) {
		log_error("%s: command not found; check its name, and $PATH", program);
		return EXIT_NOT_FOUND;
	}
	log_error("cannot run %s: %m; name an executable file", program);
	return EXIT_CANNOT_RUN;
}

static int print_as_json(const struct variables *variables)
{
	json_t *object = json_object();

	for (size_t i = 0; i < variables->count; i++)
		json_object_set_new(object, variables->names[i],
				    json_text(getenv(variables->names[i])));
	return print_json(object);
}

static int print_for_shell(const struct variables *variables)
{
	for (size_t i = 0; i < variables->count; i++) {
		AUTO_FREE char *value = shell_quote(getenv(variables->names[i]));

		if (!value) {
			log_error("out of memory");
			return EXIT_FAILURE;
		}
		printf("export %s=%s;\n", variables->names[i], value);
	}
	return command_finish(EXIT_SUCCESS);
}

int command_env(int argc, char **argv, const char *config)
{
	struct arguments arguments = {.config = config};
	struct choices choices = {0};
	struct variables variables;
	struct problem problem;

	if (!arguments_parse(&env_syntax, argc, argv, &choices, &arguments))
		return arguments.status;
	if (set_variables(arguments.config, choices.plugins, &variables, &problem))
		return command_fail(&problem);
	return choices.json ? print_as_json(&variables) : print_for_shell(&variables);
}
