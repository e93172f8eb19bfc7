/* hadash tasks, wait and cancel. */
#include <pwd.h>

#include "core/setup/log.h"
#include "core/setup/size.h"
#include "core/setup/text.h"
#include "hadash/bar.h"
#include "hadash/commands.h"
#include "hadash/follow.h"
#include "hadash/output.h"

static int oldest_first(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	return (a->started > b->started) - (a->started < b->started)
		       ?: (a->id > b->id) - (a->id < b->id);
}

static void print_row(const struct tally *task)
{
	const struct passwd *user = getpwuid(task->uid);
	char number[16], done[32] = "-";

	snprintf(number, sizeof(number), "%u", task->uid);
	if (task->kind != STAGING_DRAIN && task->phase == WALK_COUNTED)
		snprintf(done, sizeof(done), "%d%%", (int)(100 * tally_share(task)));
	printf("%s  %-8s  %-9s  %-9s  %4s  %8ju  %10s  %6ju  ", task_id(task->id).text,
	       user ? user->pw_name : number, kind_name(task), state_name(task), done,
	       (uintmax_t)task->files_copied, size_label(task->bytes_copied).text,
	       (uintmax_t)task->failures);
	print_name(task->source);
	fputs(task->source_count > 1 ? " ... -> " : " -> ", stdout);
	print_name(task->destination);
	putchar('\n');
}

struct gathered {
	struct tally *tasks;
	size_t count;
};

static void gather(void *context, const struct tally *task)
{
	struct gathered *all = context;

	all->tasks = must_have(reallocarray(all->tasks, all->count + 1, sizeof(*task)));

	struct tally *copy = &all->tasks[all->count++];

	*copy = *task;
	copy->source = must_have(strdup(task->source));
	copy->destination = must_have(strdup(task->destination));
}

static void print_tasks(const struct site *site, struct tally *tasks, size_t count)
{
	struct json_list list = {0};

	if (count)
		qsort(tasks, count, sizeof(*tasks), oldest_first);
	if (count && !site->options->json)
		puts("ID            USER      KIND       STATE      DONE    COPIED       BYTES  "
		     "FAILED  PATHS");
	for (size_t i = 0; i < count; i++)
		if (site->options->json)
			json_list_add(&list, tally_json(&tasks[i]));
		else
			print_row(&tasks[i]);
	if (site->options->json)
		json_list_end(&list);
}

static int list_tasks(struct site *site)
{
	struct gathered all = {0};
	int absent = stage_list(site, gather, &all);

	if (absent >= 0)
		print_tasks(site, all.tasks, all.count);
	for (size_t i = 0; i < all.count; i++) {
		free((char *)all.tasks[i].source);
		free((char *)all.tasks[i].destination);
	}
	free(all.tasks);
	if (absent < 0)
		return stage_complain(0, absent);
	if (absent)
		log_error("the list is incomplete, since a server is down; see 'spillway status'");
	return absent ? EXIT_FAILURE : 0;
}

int command_tasks(int argc, char **argv, struct options *options)
{
	static const struct syntax syntax = {
		.command = "hadash tasks",
		.help = "Usage: hadash tasks\n"
			"Lists your copies and drains, and the detached ones of the last 7 days.\n",
	};
	struct arguments arguments;
	struct site site;

	if (!arguments_parse(&syntax, argc, argv, NULL, options, &arguments))
		return arguments.status;
	if (site_open(&site, options))
		return EXIT_FAILURE;
	return site_close(&site, site_connect(&site) ?: list_tasks(&site));
}

static bool parse_id(const char *typed, uint64_t *id)
{
	size_t digits;

	typed += strspn(typed, " \t");
	digits = strspn(typed, "0123456789abcdefABCDEF");
	*id = strtoull(typed, NULL, 16);
	return digits && digits <= TASK_ID_DIGITS &&
	       !typed[digits + strspn(typed + digits, " \t\r\n")];
}

static int follow_each(const struct syntax *syntax, int argc, char **argv, struct options *options,
		       enum following how)
{
	struct arguments arguments;
	struct site site;
	uint64_t id;

	if (!arguments_parse(syntax, argc, argv, NULL, options, &arguments))
		return arguments.status;
	for (char **typed = arguments.operands; *typed; typed++)
		if (!parse_id(*typed, &id))
			return command_bad_usage(
				syntax->command,
				"\"%s\" is no task's id; 'hadash tasks' lists them",
				text_brief(*typed).text);
	if (site_open(&site, options))
		return EXIT_FAILURE;

	int status = site_connect(&site);

	for (char **typed = arguments.operands; site.fs && *typed && parse_id(*typed, &id); typed++)
		status |= task_follow(&site, id, how);
	return site_close(&site, status);
}

int command_wait(int argc, char **argv, struct options *options)
{
	static const struct syntax syntax = {
		.command = "hadash wait",
		.help = "Usage: hadash wait ID...\n"
			"Waits for each task to end, prints its failures, and exits as it would "
			"have.\n"
			"For a drain, it waits until all files are closed and copied.\n",
		.fewest = 1,
		.most = ANY_NUMBER,
	};

	return follow_each(&syntax, argc, argv, options, FOLLOW_WAITING);
}

int command_cancel(int argc, char **argv, struct options *options)
{
	static const struct syntax syntax = {
		.command = "hadash cancel",
		.help = "Usage: hadash cancel ID...\n"
			"Ends each task. Whole copies stay, and unfinished ones are removed.\n",
		.fewest = 1,
		.most = ANY_NUMBER,
	};

	return follow_each(&syntax, argc, argv, options, FOLLOW_CANCELLING);
}
