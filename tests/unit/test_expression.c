#include <errno.h>
#include <sys/stat.h>

#include "hadash/expression.h"
#include "tests/unit/unit.h"

#define ROUNDS 20000
#define WORDS_MAX 512
#define NOW 1800000000

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})

static int parse(struct expression *expression, char *const *words, struct problem *problem)
{
	*expression = (struct expression){.now = {NOW, 0}};
	return expression_parse(expression, words, problem);
}

static void do_nothing(UNUSED struct candidate *candidate, UNUSED const struct term *action)
{
}

static bool matches(char *const *words, struct attr attr)
{
	struct summary summary = {.attr = attr};
	struct expression expression;

	assert_int_equal(parse(&expression, words, NULL), 0);

	bool result = filter_run(&expression.filter,
				 &(struct candidate){"f", "./f", &summary, .act = do_nothing});

	filter_free(&expression.filter);
	return result;
}

static void size_is_rounded_up_to_its_unit(UNUSED void **state)
{
	assert_true(matches(WORDS("-size", "-1M"), (struct attr){.size = 0}));
	assert_false(matches(WORDS("-size", "-1M"), (struct attr){.size = 1}));
	assert_true(matches(WORDS("-size", "1M"), (struct attr){.size = 1}));
	assert_false(matches(WORDS("-size", "+1M"), (struct attr){.size = MIB}));
	assert_true(matches(WORDS("-size", "+1M"), (struct attr){.size = MIB + 1}));
	assert_true(matches(WORDS("-size", "2"), (struct attr){.size = 513}));
	assert_false(matches(WORDS("-size", "-0"), (struct attr){.size = 0}));
	assert_false(matches(WORDS("-size", "+99999999999999G"), (struct attr){.size = INT64_MAX}));
	assert_true(matches(WORDS("-size", "-99999999999999G"), (struct attr){.size = INT64_MAX}));
}

static void age_in_days_is_rounded_down_and_in_minutes_up(UNUSED void **state)
{
	struct attr old = {.mtime = {NOW - 2 * 86400 + 1, 0}}, young = {.mtime = {NOW - 61, 0}};

	assert_true(matches(WORDS("-mtime", "1"), old));
	assert_true(matches(WORDS("-mtime", "+0"), old));
	assert_false(matches(WORDS("-mtime", "+1"), old));
	assert_true(matches(WORDS("-mtime", "-2"), old));
	assert_true(matches(WORDS("-mmin", "2"), young));
	assert_true(matches(WORDS("-mmin", "+1"), young));
	assert_false(matches(WORDS("-mmin", "-1"), young));
}

struct phrase {
	struct dice dice;
	size_t count;
	char *words[WORDS_MAX];
	const struct attr *attr;
};

static void say(struct phrase *phrase, char *word)
{
	phrase->words[phrase->count++] = word;
	phrase->words[phrase->count] = NULL;
}

/* Writes an expression that binds at least as tightly as `level` asks, and returns its value. */
static bool compose(struct phrase *phrase, unsigned depth, unsigned level)
{
	enum {
		OR,
		AND,
		NOT,
		TEST
	} kind = depth ? dice_throw(&phrase->dice, 4) : TEST;
	bool value, needs_parentheses = kind < level;

	if (needs_parentheses)
		say(phrase, "(");
	if (kind == TEST) {
		unsigned test = dice_throw(&phrase->dice, 3);

		say(phrase, (char *[]){"-size", "-path", "-type"}[test]);
		say(phrase, (char *[]){"+1", "*/f", "d,l"}[test]);
		value = (bool[]){phrase->attr->size > 512, true, S_ISLNK(phrase->attr->mode)}[test];
	} else if (kind == NOT) {
		say(phrase, dice_throw(&phrase->dice, 2) ? "!" : "-not");
		value = !compose(phrase, depth - 1, NOT);
	} else {
		value = compose(phrase, depth - 1, kind);
		if (kind == OR || dice_throw(&phrase->dice, 2))
			say(phrase, kind == OR ? "-o" : "-a");

		bool right = compose(phrase, depth - 1, kind);

		value = kind == OR ? value || right : value && right;
	}
	if (needs_parentheses)
		say(phrase, ")");
	return value;
}

/* As a server would have it: sent over the wire, with no path, and perhaps with an old size. */
static bool passes_a_server(char *const *words, struct summary summary)
{
	static uint8_t room[FILTER_SIZE_MAX];
	struct wire wire = wire_over(room, sizeof(room));
	struct expression expression;
	struct filter received;

	assert_int_equal(parse(&expression, words, NULL), 0);
	code_filter((struct codec){&wire, false}, &expression.filter);
	wire = wire_over(room, wire_used(&wire));
	code_filter((struct codec){&wire, true}, &received);
	assert_true(wire_finished(&wire));

	bool result = filter_run(&received, &(struct candidate){"f", .summary = &summary});

	filter_free(&expression.filter);
	filter_free(&received);
	return result;
}

static void operators_bind_as_in_find_and_a_server_drops_no_match(UNUSED void **state)
{
	struct phrase phrase = {.dice = dice_start()};
	unsigned dropped = 0;

	for (int round = 0; round < ROUNDS; round++) {
		struct attr attr = {.size = dice_throw(&phrase.dice, 1024),
				    .mode = dice_throw(&phrase.dice, 2) ? S_IFREG : S_IFLNK};
		struct summary stored = {attr,
					 .flags = dice_throw(&phrase.dice, 2) ? FILE_LIVE : 0};

		phrase.count = 0;
		phrase.attr = &attr;
		stored.attr.size = stored.flags ? dice_throw(&phrase.dice, 1024) : attr.size;

		bool value = compose(&phrase, 5, 0), passes = passes_a_server(phrase.words, stored);

		assert_int_equal(matches(phrase.words, attr), value);
		assert_true(passes || !value);
		dropped += !passes;
	}
	assert_true(dropped > ROUNDS / 10);
}

static void any_words_give_a_whole_filter_or_a_complaint(UNUSED void **state)
{
	static char *const words[] = {"(",     ")",	"!",	 "-o",	    "-a",    "-name",
				      "-size", "-type", "-mmin", "-printf", "-perm", "-empty",
				      "f",     "+1",	"%",	 "\\",	    "",	     "/1",
				      "1e999", "-",	"%Tq"};
	struct phrase phrase = {.dice = dice_start()};
	unsigned accepted = 0;

	for (int round = 0; round < ROUNDS; round++) {
		struct expression expression;
		struct problem problem = {""};

		phrase.count = 0;
		for (unsigned left = 1 + dice_throw(&phrase.dice, 5); left; left--)
			say(&phrase, dice_pick(&phrase.dice, words));

		int error = parse(&expression, phrase.words, &problem);
		struct filter *filter = &expression.filter;

		assert_true(error ? error == -EINVAL && *problem.text
				  : filter->terms[filter->count - 1].span == filter->count);
		accepted += !error;
		filter_free(filter);
	}
	assert_in_range(accepted, 100, ROUNDS / 2);
}

static void limits_are_refused_by_name(UNUSED void **state)
{
	static char *words[2 * FILTER_TERMS_MAX + 1];
	struct expression expression;
	struct problem problem;

	for (int is_deep = 0; is_deep < 2; is_deep++) {
		for (size_t i = 0; i + 1 < ARRAY_SIZE(words); i++)
			words[i] = is_deep ? "(" : "-empty";
		assert_int_equal(parse(&expression, words, &problem), -EINVAL);
		assert_contains(problem.text, is_deep ? "256 deep" : "4096 terms");
		filter_free(&expression.filter);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(size_is_rounded_up_to_its_unit),
		cmocka_unit_test(age_in_days_is_rounded_down_and_in_minutes_up),
		cmocka_unit_test(operators_bind_as_in_find_and_a_server_drops_no_match),
		cmocka_unit_test(any_words_give_a_whole_filter_or_a_complaint),
		cmocka_unit_test(limits_are_refused_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
