/* hadash ls. */
#include "hadash/commands.h"
#include "hadash/format.h"
#include "hadash/search.h"

#define HALF_A_YEAR (31556952 / 2)

struct lister {
	struct search search;
	bool is_long, shows_all, shows_itself, is_human;
	size_t count;
	struct sighting *files; /* which own their paths */
};

static int take_option(void *context, int option, UNUSED const char *value)
{
	struct lister *lister = context;

	lister->is_long |= option == 'l';
	lister->shows_all |= option == 'a' || option == 'A';
	lister->shows_itself |= option == 'd';
	lister->is_human |= option == 'h';
	return 0;
}

static const struct syntax syntax = {
	.command = "hadash ls",
	.help = "Usage: hadash ls [-ladh] [PATH]...\n"
		"Lists directories, sorted by name.\n"
		"\n"
		"  -l                 with modes, owners, sizes and times\n"
		"  -a, -A             also names that start with a dot, but not . and ..\n"
		"  -d                 a directory itself, not what is in it\n"
		"  -h                 sizes such as 1.5G\n",
	.letters = "laAdh1",
	.most = ANY_NUMBER,
	.take = take_option,
};

static const char *name_of(const struct sighting *file)
{
	return file->depth ? basename(file->path) : file->path;
}

static void take(struct search *search, const struct sighting *file)
{
	struct lister *lister = container_of(search, struct lister, search);

	if (file->depth && *name_of(file) == '.' && !lister->shows_all)
		return;
	if (!(lister->count & (lister->count + 1)))
		lister->files = must_have(
			reallocarray(lister->files, 2 * lister->count + 1, sizeof(*file)));
	lister->files[lister->count] = *file;
	lister->files[lister->count++].path = must_have(strdup(file->path));
}

static int by_name(const void *a, const void *b)
{
	return strcoll(name_of(a), name_of(b));
}

struct columns {
	struct label links, user, group, size;
};

static struct columns columns_of(const struct lister *lister, const struct attr *attr)
{
	struct columns columns = {.user = user_label(attr->uid), .group = group_label(attr->gid)};

	sprintf(columns.links.text, "%u", attr->nlink);
	stpcpy(columns.size.text, amount_label(attr->size, lister->is_human ? 0 : 1).text);
	return columns;
}

static void print_long(struct lister *lister)
{
	int links = 0, user = 0, group = 0, size = 0;
	time_t now = time(NULL);

	for (const struct sighting *file = lister->files; file < lister->files + lister->count;
	     file++) {
		struct columns columns = columns_of(lister, &file->summary.attr);

		links = max(links, (int)strlen(columns.links.text));
		user = max(user, (int)strlen(columns.user.text));
		group = max(group, (int)strlen(columns.group.text));
		size = max(size, (int)strlen(columns.size.text));
	}
	for (const struct sighting *file = lister->files; file < lister->files + lister->count;
	     file++) {
		const struct attr *attr = &file->summary.attr;
		struct columns columns = columns_of(lister, attr);
		bool is_recent =
			attr->mtime.tv_sec > now - HALF_A_YEAR && attr->mtime.tv_sec <= now + 1;

		printf("%s %*s %-*s %-*s %*s ", mode_label(attr->mode).text, links,
		       columns.links.text, user, columns.user.text, group, columns.group.text, size,
		       columns.size.text);
		format_print(stdout, is_recent ? "%Tb %Te %TH:%TM " : "%Tb %Te %5TY ",
			     &(struct formatted){.file = file});
		print_name(name_of(file));
		if (S_ISLNK(attr->mode)) {
			fputs(" -> ", stdout);
			print_name(search_link_target(&lister->search, file));
		}
		putchar('\n');
	}
}

static void print_all(struct lister *lister)
{
	struct search *search = &lister->search;
	bool is_json = search->site.options->json;

	if (lister->count)
		qsort(lister->files, lister->count, sizeof(*lister->files), by_name);
	if (lister->is_long && !is_json)
		print_long(lister);
	for (size_t i = 0; i < lister->count; i++) {
		if (is_json) {
			json_list_add(&search->list, search_describe(search, &lister->files[i]));
		} else if (!lister->is_long) {
			print_name(name_of(&lister->files[i]));
			putchar('\n');
		}
		free((char *)lister->files[i].path);
	}
	lister->count = 0;
}

static void list(struct lister *lister, const char *typed, bool has_title)
{
	struct search *search = &lister->search;
	struct operand *operand = &search->operand;
	struct attr target;

	if (site_look_up(&search->site, typed, false, operand)) {
		search->status = EXIT_FAILURE;
		return;
	}
	if (S_ISLNK(operand->attr.mode) && !lister->is_long && !lister->shows_itself &&
	    !place_look_up(&operand->place, true, 0, &target) && S_ISDIR(target.mode))
		operand->attr = target;

	uint32_t depth = S_ISDIR(operand->attr.mode) && !lister->shows_itself;

	if (depth && has_title) {
		print_name(typed);
		puts(":");
	}
	search->query.least_depth = search->query.greatest_depth = depth;
	search_again(search);
	print_all(lister);
}

int command_ls(int argc, char **argv, struct options *options)
{
	struct lister lister = {.search.take = take};
	struct arguments arguments;

	if (!arguments_parse(&syntax, argc, argv, &lister, options, &arguments))
		return arguments.status;
	if (site_open(&lister.search.site, options))
		return EXIT_FAILURE;
	for (int i = 0; i < max(arguments.count, 1); i++)
		list(&lister, arguments.count ? arguments.operands[i] : ".",
		     arguments.count > 1 && !options->json);
	free(lister.files);
	return search_close(&lister.search);
}
