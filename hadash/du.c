/* hadash du. The servers send each directory, and sums of the files in it. */
#include <uthash.h>

#include "core/setup/size.h"
#include "hadash/commands.h"
#include "hadash/search.h"

enum {
	OPTION_APPARENT = FIRST_OWN_OPTION
};

/* A directory that gets a line. */
struct tally {
	char *name;
	uint32_t parent;
	uint64_t bytes;
};

struct counted {
	uint64_t inode;
	UT_hash_handle hh;
};

struct usage {
	struct search search;
	bool is_apparent, has_total, shows_files;
	uint64_t unit; /* 0 for a human */
	uint64_t depth;

	uint32_t tally_count, directory_count;
	struct tally *tallies;
	uint32_t *tally_of; /* by a directory's number: its own, or else that of one above it */
	struct counted *counted; /* files with several names */
	uint64_t total;
};

static int take_option(void *context, int option, const char *value)
{
	struct usage *du = context;

	du->is_apparent |= option == 'b' || option == OPTION_APPARENT;
	du->has_total |= option == 'T';
	du->shows_files |= option == 'a';
	if (option == 's')
		du->depth = 0;
	if (option == 'b' || option == 'k' || option == 'm' || option == 'h')
		du->unit = option == 'b' ? 1 : option == 'k' ? KIB : option == 'm' ? MIB : 0;
	if (option == 'd' && number_parse(value, 0, UINT32_MAX, &du->depth))
		return command_bad_usage("hadash du", "-d takes a number, not \"%s\"", value);
	return 0;
}

static const struct syntax syntax = {
	.command = "hadash du",
	.help = "Usage: hadash du [-sbkmha] [-d DEPTH] [PATH]...\n"
		"Shows the space that each directory takes, as du(1) does.\n"
		"\n"
		"  -s, --summarize       only a line for each PATH\n"
		"  -d, --max-depth N     only lines for what is up to N levels below it\n"
		"  -a, --all             lines for files too\n"
		"      --total           and a last line for all of them\n"
		"      --apparent-size   files' lengths, not the space that they take\n"
		"  -b, --bytes           the same, in bytes\n"
		"  -k, -m                in KiB, which is the default, or MiB\n"
		"  -h, --human-readable  sizes such as 1.5G\n",
	.letters = "sd:abkmh",
	.options = (const struct option[]){{"summarize", no_argument, NULL, 's'},
					   {"max-depth", required_argument, NULL, 'd'},
					   {"all", no_argument, NULL, 'a'},
					   {"total", no_argument, NULL, 'T'},
					   {"apparent-size", no_argument, NULL, OPTION_APPARENT},
					   {"bytes", no_argument, NULL, 'b'},
					   {"human-readable", no_argument, NULL, 'h'},
					   COMMON_OPTIONS},
	.most = ANY_NUMBER,
	.take = take_option,
};

static void print_line(struct usage *du, const char *path, uint64_t bytes)
{
	if (du->search.site.options->json) {
		json_t *object = json_pack("{s:I}", "bytes", (json_int_t)bytes);

		json_set_name(object, "path", path);
		json_list_add(&du->search.list, object);
		return;
	}
	printf("%s\t", amount_label(bytes, du->unit).text);
	print_name(path);
	putchar('\n');
}

static bool is_counted(struct usage *du, uint64_t inode)
{
	struct counted *counted;

	HASH_FIND(hh, du->counted, &inode, sizeof(inode), counted);
	if (counted)
		return true;
	counted = must_have(calloc(1, sizeof(*counted)));
	counted->inode = inode;
	HASH_ADD(hh, du->counted, inode, sizeof(inode), counted);
	return false;
}

static void charge(struct usage *du, uint32_t directory, uint64_t bytes)
{
	if (directory < du->directory_count)
		du->tallies[du->tally_of[directory]].bytes += bytes;
	du->total += bytes;
}

static void take_sum(struct search *search, const struct sum *sum)
{
	struct usage *du = container_of(search, struct usage, search);

	charge(du, sum->directory, du->is_apparent ? sum->bytes : 512 * sum->blocks);
}

static void *grown(void *array, uint32_t count, size_t size)
{
	return count & (count + 1) ? array
				   : must_have(reallocarray(array, 2 * (size_t)count + 1, size));
}

static void add_directory(struct usage *du, const struct sighting *file)
{
	uint32_t tally = file->directory < du->directory_count ? du->tally_of[file->directory] : 0;

	if (file->depth <= du->depth) {
		du->tallies = grown(du->tallies, du->tally_count, sizeof(*du->tallies));
		du->tallies[du->tally_count] = (struct tally){
			must_have(strdup(file->depth ? basename(file->path) : file->path)), tally,
			0};
		tally = du->tally_count++;
	}
	du->tally_of = grown(du->tally_of, du->directory_count, sizeof(*du->tally_of));
	du->tally_of[du->directory_count++] = tally;
}

static void take(struct search *search, const struct sighting *file)
{
	struct usage *du = container_of(search, struct usage, search);
	const struct attr *attr = &file->summary.attr;
	uint64_t bytes = du->is_apparent ? attr->size : 512 * attr->blocks;

	if (S_ISDIR(attr->mode)) {
		add_directory(du, file);
		charge(du, du->directory_count - 1, bytes);
	} else if (attr->nlink < 2 || !is_counted(du, attr->id.ino)) {
		charge(du, file->directory, bytes);
		if (!file->depth || (du->shows_files && file->depth <= du->depth))
			print_line(du, file->path, bytes);
	}
}

static char *path_of(const struct usage *du, uint32_t tally)
{
	if (!tally)
		return must_have(strdup(du->tallies[0].name));

	char *above = path_of(du, du->tallies[tally].parent), *path = NULL;

	if (asprintf(&path, "%s%s%s", above, above[strlen(above) - 1] == '/' ? "" : "/",
		     du->tallies[tally].name) < 0)
		path = NULL;
	free(above);
	return must_have(path);
}

/* Each came after the one that it is in. */
static void print_tallies(struct usage *du)
{
	while (du->tally_count) {
		struct tally *tally = &du->tallies[--du->tally_count];
		char *path = path_of(du, du->tally_count);

		print_line(du, path, tally->bytes);
		du->tallies[tally->parent].bytes += tally->bytes;
		free(tally->name);
		free(path);
	}
	du->directory_count = 0;
}

static void forget_counted(struct usage *du)
{
	struct counted *counted = du->counted;

	HASH_CLEAR(hh, du->counted);
	for (struct counted *next; counted; counted = next) {
		next = counted->hh.next;
		free(counted);
	}
}

int command_du(int argc, char **argv, struct options *options)
{
	struct usage du = {
		.search = {.take = take, .take_sum = take_sum}, .unit = KIB, .depth = UINT32_MAX};
	struct arguments arguments;

	if (!arguments_parse(&syntax, argc, argv, &du, options, &arguments))
		return arguments.status;
	if (site_open(&du.search.site, options))
		return EXIT_FAILURE;
	du.search.query = (struct query){.flags = du.shows_files ? 0 : QUERY_SUMS,
					 .greatest_depth = UINT32_MAX};
	for (int i = 0; i < max(arguments.count, 1); i++) {
		search_run(&du.search, arguments.count ? arguments.operands[i] : ".");
		print_tallies(&du);
	}
	if (du.has_total)
		print_line(&du, "total", du.total);
	forget_counted(&du);
	free(du.tallies);
	free(du.tally_of);
	return search_close(&du.search);
}
