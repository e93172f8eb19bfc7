/* hadash find. */
#include "hadash/census.h"
#include "hadash/commands.h"
#include "hadash/expression.h"
#include "hadash/format.h"
#include "hadash/search.h"

static const struct syntax syntax = {
	.command = "hadash find",
	.help = "Usage: hadash find [PATH]... [EXPRESSION]\n"
		"Finds files as find(1) does, but inside the servers.\n"
		"\n"
		"Tests:     -name -iname -path -ipath PATTERN, -type fdlpsbc, -size N[cwbkMG],\n"
		"           -mtime -atime -ctime DAYS, -mmin -amin -cmin MINUTES, -newer FILE,\n"
		"           -user -group NAME, -uid -gid -links -inum N, -perm MODE, -empty,\n"
		"           -server NAME (has some of its content), -lost (its content is lost)\n"
		"Operators: ( ), !, -a, -o\n"
		"Actions:   -print, -print0, -printf FORMAT\n"
		"Depth:     -mindepth N, -maxdepth N\n",
};

struct finder {
	struct search search;
	struct expression expression;
	struct candidate candidate;
	struct formatted formatted;
};

static int mtime_of(struct expression *expression, const char *path, struct timespec *mtime,
		    struct problem *problem)
{
	struct search *search = &container_of(expression, struct finder, expression)->search;
	struct location location;
	struct stat status;

	if (!location_find(&search->site.config, path, &location) &&
	    location.realm == REALM_HADAFS) {
		if (site_look_up(&search->site, path, false, &search->operand))
			return problem_set(problem, -ENOENT, "-newer has no time to go by");
		*mtime = search->operand.attr.mtime;
		return 0;
	}
	if (lstat(path, &status) < 0)
		return problem_set(problem, -ENOENT, "%s: %m", path);
	*mtime = status.st_mtim;
	return 0;
}

static int server_of(struct expression *expression, const char *name, uint64_t *number,
		     struct problem *problem)
{
	const struct site *site = &container_of(expression, struct finder, expression)->search.site;
	bool chosen[GROUP_MEMBERS_MAX] = {0};
	int count = servers_choose(&site->config, name, chosen, problem);

	for (*number = 0; count == 1 && !chosen[*number];)
		++*number;
	return count > 1 ? problem_set(problem, -EINVAL,
				       "-server takes one server; join several with -o")
			 : min(count, 0);
}

static const char *target_of(struct formatted *formatted)
{
	return search_link_target(&container_of(formatted, struct finder, formatted)->search,
				  formatted->file);
}

static void act(struct candidate *candidate, const struct term *action)
{
	struct finder *finder = container_of(candidate, struct finder, candidate);
	struct search *search = &finder->search;

	if (search->site.options->json) {
		json_list_add(&search->list, search_describe(search, finder->formatted.file));
	} else if (action->low == ACTION_PRINTF) {
		format_print(stdout, action->text, &finder->formatted);
	} else if (action->low == ACTION_PRINT0) {
		fwrite_unlocked(candidate->path, strlen(candidate->path) + 1, 1, stdout);
	} else {
		print_name(candidate->path);
		putchar_unlocked('\n');
	}
}

static void take(struct search *search, const struct sighting *file)
{
	struct finder *finder = container_of(search, struct finder, search);
	const char *name = basename(file->path);
	struct path top;

	if (!file->depth) {
		top = path_format("%s", file->path);
		for (size_t end = strlen(top.text); end > 1 && top.text[end - 1] == '/'; end--)
			top.text[end - 1] = '\0';
		name = basename(top.text);
	}
	finder->formatted = (struct formatted){file, search->operand.typed, target_of};
	finder->candidate =
		(struct candidate){name, file->path, &file->summary, file->has_entries, act};
	filter_run(&finder->expression.filter, &finder->candidate);
	finder->candidate = (struct candidate){0};
}

/* How many words are the command's name and its options, which getopt must not mix with tests. */
static int count_options(int argc, char **argv)
{
	int count = 1;

	while (count < argc) {
		const char *word = argv[count];
		bool has_value = !strcmp(word, "-c") || !strcmp(word, "--config") ||
				 !strcmp(word, "--group");

		if (!has_value && strncmp(word, "--", 2) != 0 && strcmp(word, "-h") != 0 &&
		    strcmp(word, "-V") != 0)
			break;
		count += 1 + has_value;
	}
	return min(count, argc);
}

static bool starts_expression(const char *word)
{
	return !word || (word[0] == '-' && word[1]) || !strcmp(word, "(") || !strcmp(word, "!");
}

static bool has_format(const struct filter *filter)
{
	for (uint32_t i = 0; i < filter->count; i++)
		if (filter->terms[i].kind == TERM_ACTION && filter->terms[i].low == ACTION_PRINTF)
			return true;
	return false;
}

static int run(struct finder *finder, char **paths, struct options *options)
{
	struct expression *expression = &finder->expression;
	struct search *search = &finder->search;
	struct problem problem;
	char **words = paths;

	while (!starts_expression(*words))
		words++;
	clock_gettime(CLOCK_REALTIME, &expression->now);

	int error = expression_parse(expression, words, &problem);

	options->json |= expression->wants_json;
	if (!error && options->json && has_format(&expression->filter))
		error = problem_set(&problem, -EINVAL, "-printf does not go with --json");
	if (error)
		return site_close(&search->site,
				  error == -EINVAL
					  ? command_bad_usage(syntax.command, "%s", problem.text)
					  : command_fail(&problem));
	search->query = (struct query){.least_depth = expression->least_depth,
				       .greatest_depth = expression->greatest_depth,
				       .filter = expression->filter};
	if (paths == words)
		search_run(search, ".");
	for (; paths < words; paths++)
		search_run(search, *paths);
	return search_close(search);
}

int command_find(int argc, char **argv, struct options *options)
{
	struct finder finder = {.search.take = take,
				.expression = {.mtime_of = mtime_of, .server_of = server_of}};
	int count = count_options(argc, argv);
	struct arguments arguments;

	if (!arguments_parse(&syntax, count, argv, NULL, options, &arguments))
		return arguments.status;
	if (site_open(&finder.search.site, options))
		return EXIT_FAILURE;

	int status = run(&finder, argv + count, options);

	filter_free(&finder.expression.filter);
	return status;
}
