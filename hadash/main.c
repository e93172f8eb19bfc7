/* hadash: queries a HADAFS group, moves data in and out, and regroups its servers. */
#include <locale.h>
#include <string.h>

#include "core/setup/log.h"
#include "core/setup/text.h"
#include "hadash/commands.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv, struct options *options);
	const char *summary;
} commands[] = {
	{"ls", command_ls, "list a directory"},
	{"stat", command_stat, "show all that is known of a file"},
	{"where", command_where, "show which servers have a file"},
	{"find", command_find, "find files, as find(1) does"},
	{"du", command_du, "show the space that trees take"},
	{"df", command_df, "show each server's room"},
	{"rm", command_rm, "remove files and trees"},
	{"layout", command_layout, "show or set a directory's layout"},
	{"group", command_group, "list, create, grow, shrink and delete groups"},
	{"fsck", command_fsck, "check a group's names against its data"},
	{"stage-in", command_stage_in, "copy from the global file system into HADAFS"},
	{"stage-out", command_stage_out, "copy from HADAFS to the global file system"},
	{"drain", command_drain, "copy a directory's files out as they are closed"},
	{"tasks", command_tasks, "list copies and drains"},
	{"wait", command_wait, "wait for a task"},
	{"cancel", command_cancel, "end a task"},
};

static int dispatch(int argc, char **argv, struct options *options)
{
	struct text_guess guess = {.typed = argv[0]};

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[0], commands[i].name))
			return commands[i].run(argc, argv, options);
		text_guess_offer(&guess, commands[i].name);
	}
	log_error("unknown command \"%s\"; %s", text_brief(argv[0]).text,
		  text_guess_advice(&guess).text);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	char help[4 * KIB];
	char *end = stpcpy(help, "Usage: hadash [OPTION]... COMMAND [ARGUMENT]...\n"
				 "Queries a HADAFS group, moves data in and out, and regroups its "
				 "servers.\n"
				 "Paths are those of the mount, which need not be mounted.\n\n");
	struct syntax syntax = {"hadash", help, "+", .most = ANY_NUMBER};
	struct options options = {0};
	struct arguments arguments;

	log_start("hadash");
	setlocale(LC_CTYPE, "");
	setlocale(LC_COLLATE, "");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		end += sprintf(end, "  %-10s %s\n", commands[i].name, commands[i].summary);
	if (!arguments_parse(&syntax, argc, argv, NULL, &options, &arguments))
		return arguments.status;
	if (!arguments.count)
		return command_bad_usage("hadash", "no command was given");
	if (!strcmp(arguments.operands[0], "help"))
		return arguments_help(help);
	return dispatch(arguments.count, arguments.operands, &options);
}
