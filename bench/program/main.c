/* spillway-bench: picks a subcommand, and turns its outcome into one message and one status. */
#include <string.h>

#include "bench/program/subcommand.h"
#include "core/setup/log.h"

#define PROGRAM "spillway-bench"

static const struct subcommand *const commands[] = {&data_command, &meta_command,
						    &checkpoint_command, &load_command};

static const struct subcommand *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(name, commands[i]->name) == 0)
			return commands[i];
	return NULL;
}

static bool has_argument(char **argv, const char *argument)
{
	while (*++argv)
		if (strcmp(*argv, argument) == 0)
			return true;
	return false;
}

static int print_overview(void)
{
	puts("Usage: [mpirun -np N] " PROGRAM " COMMAND [OPTION]...\n"
	     "Measure a file system from many processes at once.\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-12s%s\n", commands[i]->name, commands[i]->summary);
	return command_help("\n"
			    "  --help      show this, or after a command, its options\n"
			    "  --version   show the version\n");
}

static int refuse_command(const char *name, struct problem *problem)
{
	if (!name)
		return problem_set(problem, EXIT_USAGE, "no command given");
	return problem_set(problem, EXIT_USAGE, "%s: unknown command", name);
}

static void complain(const struct subcommand *command, int status, const struct problem *problem)
{
	char words[64] = PROGRAM;

	if (command)
		snprintf(words, sizeof(words), PROGRAM " %s", command->name);
	if (status == EXIT_USAGE)
		command_bad_usage(words, "%s", problem->text);
	else
		command_fail(problem);
}

int main(int argc, char **argv)
{
	const struct subcommand *command = argc > 1 ? find_command(argv[1]) : NULL;
	struct problem problem;
	struct team team;
	int status;

	log_start(PROGRAM);
	if (has_argument(argv, "--help") || has_argument(argv, "-h"))
		return command ? command_help(command->help) : print_overview();
	if (has_argument(argv, "--version"))
		return command_version(PROGRAM);

	team_join(&team);
	status = command ? command->run(&team, argc - 1, argv + 1, &problem)
			 : refuse_command(argv[1], &problem);
	if (status != EXIT_SUCCESS && team_leads(&team))
		complain(command, status, &problem);
	team_leave(&team);
	return command_finish(status);
}
