/* hadash stat and hadash where. */
#include "hadash/commands.h"
#include "hadash/format.h"
#include "hadash/search.h"

static const struct syntax stat_syntax = {
	.command = "hadash stat",
	.help = "Usage: hadash stat PATH...\n"
		"Shows all that is known of each file.\n",
	.fewest = 1,
	.most = ANY_NUMBER,
};

static const struct syntax where_syntax = {
	.command = "hadash where",
	.help = "Usage: hadash where PATH...\n"
		"Shows the layout of each file, and the servers that have its content.\n",
	.fewest = 1,
	.most = ANY_NUMBER,
};

static void print_whereabouts(const struct sighting *file)
{
	const struct summary *summary = &file->summary;

	if (S_ISREG(summary->attr.mode) || S_ISDIR(summary->attr.mode))
		printf("%s%s", layout_label(summary->stripe_size).text,
		       summary->stripe_count ? " on" : " for new files");
	else
		fputs("no content", stdout);
	for (uint32_t i = 0; i < summary->stripe_count; i++)
		printf("%s hadafsd-%u", i ? "," : "", summary->stripes[i]);
	printf("%s; record on hadafsd-%u\n", summary->flags & FILE_LOST ? ", but lost" : "",
	       file->home);
}

static void take_for_where(UNUSED struct search *search, const struct sighting *file)
{
	print_name(file->path);
	fputs(": ", stdout);
	print_whereabouts(file);
}

static void take_for_stat(struct search *search, const struct sighting *file)
{
	fputs("  File: ", stdout);
	print_name(file->path);
	if (S_ISLNK(file->summary.attr.mode)) {
		fputs(" -> ", stdout);
		print_name(search_link_target(search, file));
	}
	format_print(
		stdout,
		"\n  Size: %s\tBlocks: %b\tLinks: %n\tInode: %i\n"
		"Access: (%04m/%M)\tUid: (%U/%u)\tGid: (%G/%g)\n"
		"Access: %AF %.18AT %Az\nModify: %TF %.18TT %Tz\nChange: %CF %.18CT %Cz\n Where: ",
		&(struct formatted){.file = file});
	print_whereabouts(file);
}

static void take_for_json(struct search *search, const struct sighting *file)
{
	json_list_add(&search->list, search_describe(search, file));
}

static int run(const struct syntax *syntax, int argc, char **argv, struct options *options)
{
	bool is_where = syntax == &where_syntax;
	struct search search = {.follows = is_where};
	struct arguments arguments;

	if (!arguments_parse(syntax, argc, argv, NULL, options, &arguments))
		return arguments.status;
	if (site_open(&search.site, options))
		return EXIT_FAILURE;
	search.take = options->json ? take_for_json : is_where ? take_for_where : take_for_stat;
	for (char **typed = arguments.operands; *typed; typed++)
		search_run(&search, *typed);
	return search_close(&search);
}

int command_stat(int argc, char **argv, struct options *options)
{
	return run(&stat_syntax, argc, argv, options);
}

int command_where(int argc, char **argv, struct options *options)
{
	return run(&where_syntax, argc, argv, options);
}
