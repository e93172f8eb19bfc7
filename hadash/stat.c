/* hadash stat. */
#include "hadash/commands.h"
#include "hadash/output.h"
#include "hadash/site.h"

static const struct syntax syntax = {
	.command = "hadash stat",
	.help = "Usage: hadash stat PATH...\n"
		"Shows all that is known of each file.\n",
	.fewest = 1,
	.most = ANY_NUMBER,
};

static int show(struct site *site, const char *typed, struct json_list *list)
{
	struct operand file;

	if (site_look_up(site, typed, false, &file))
		return EXIT_FAILURE;
	if (site->options->json) {
		json_t *object = json_pack("{s:I}", "size", (json_int_t)file.attr.size);

		json_set_name(object, "path", typed);
		json_list_add(list, object);
	} else {
		print_name(typed);
		printf("\t%ju\n", (uintmax_t)file.attr.size);
	}
	return 0;
}

int command_stat(int argc, char **argv, struct options *options)
{
	struct json_list list = {0};
	struct arguments arguments;
	struct site site;
	int status = 0;

	if (!arguments_parse(&syntax, argc, argv, NULL, options, &arguments))
		return arguments.status;
	if (site_open(&site, options))
		return EXIT_FAILURE;
	for (char **typed = arguments.operands; *typed; typed++)
		status |= show(&site, *typed, &list);
	if (options->json)
		json_list_end(&list);
	return site_close(&site, status);
}
