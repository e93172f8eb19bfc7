/*
 * The input is lines, each a word of find's; and also a filter as a server gets one. Whatever is
 * accepted can be run, and a server passes on every file that hadash would act on.
 */
#include <errno.h>
#include <sys/stat.h>

#include "hadash/expression.h"
#include "hadash/format.h"
#include "tests/fuzz/fuzz.h"

static const struct sighting file = {"top/a b.c", 1,
				     .summary.attr = {.mode = S_IFLNK | 0777, .size = 700}};

static int mtime_of(UNUSED struct expression *self, const char *path, struct timespec *mtime,
		    UNUSED struct problem *problem)
{
	*mtime = (struct timespec){*path ? INT64_MAX : INT64_MIN, NS_PER_SECOND - 1};
	return 0;
}

static int server_of(UNUSED struct expression *self, UNUSED const char *name,
		     UNUSED uint64_t *number, struct problem *problem)
{
	return problem_set(problem, -EINVAL, "no such server");
}

static const char *target_of(UNUSED struct formatted *self)
{
	return "target";
}

static void act(UNUSED struct candidate *candidate, const struct term *action)
{
	static FILE *nowhere;

	nowhere = nowhere ?: fopen("/dev/null", "we");
	if (action->low == ACTION_PRINTF)
		format_print(nowhere, action->text, &(struct formatted){&file, "top", target_of});
}

static void take_as_words(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)data, size);
	AUTO_FREE char **words = calloc(size + 2, sizeof(*words));
	struct expression expression = {{1800000000, 5}, mtime_of, .server_of = server_of};
	struct problem problem = {""};
	char *rest = text;

	for (size_t i = 0; rest; i++)
		words[i] = strsep(&rest, "\n");
	if (expression_parse(&expression, words, &problem))
		REQUIRE(*problem.text);
	else if (filter_run(&expression.filter,
			    &(struct candidate){"a b.c", file.path, &file.summary, .act = act}))
		REQUIRE(filter_run(&expression.filter,
				   &(struct candidate){"a b.c", .summary = &file.summary}));
	filter_free(&expression.filter);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wire wire = wire_over(data, size);
	struct filter filter;

	take_as_words(data, size);
	code_filter((struct codec){&wire, true}, &filter);
	if (!wire.failed)
		filter_run(&filter, &(struct candidate){"a b.c", .summary = &file.summary});
	filter_free(&filter);
	return 0;
}
