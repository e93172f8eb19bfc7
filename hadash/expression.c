#include "hadash/expression.h"

#include <errno.h>
#include <grp.h>
#include <locale.h>
#include <math.h>
#include <pwd.h>
#include <sys/stat.h>

#include "core/setup/size.h"
#include "core/setup/text.h"
#include "hadash/format.h"

#define DAY 86400
#define MINUTE 60
#define AGE_MAX 1e15 /* seconds */

#define EARLIEST ((struct timespec){INT64_MIN, 0})
#define LATEST ((struct timespec){INT64_MAX, NS_PER_SECOND - 1})

struct parser {
	struct expression *expression;
	char *const *words;
	struct problem *problem;
	unsigned depth;
	bool has_action;
};

struct primary {
	const char *word;

	/* Fills in the term, which has the kind and the `low` from here. */
	int (*read)(struct parser *parser, const struct primary *primary, const char *value,
		    struct term *term);
	enum term_kind kind;
	unsigned low;
};

static int add(struct parser *parser, struct term term)
{
	if (filter_add(&parser->expression->filter, term) == 0)
		return 0;
	return problem_set(parser->problem, -EINVAL, "the expression has over %d terms; split it",
			   FILTER_TERMS_MAX);
}

static int refuse(struct parser *parser, const struct primary *primary, const char *value,
		  const char *wanted)
{
	return problem_set(parser->problem, -EINVAL, "%s takes %s, not \"%s\"", primary->word,
			   wanted, text_brief(value).text);
}

/* Only bytes beyond ASCII, ranges and classes can mean something else in another locale. */
static int read_pattern(UNUSED struct parser *parser, UNUSED const struct primary *primary,
			const char *value, struct term *term)
{
	const char *locale = setlocale(term->low ? LC_CTYPE : LC_COLLATE, NULL);
	bool is_plain = !strcmp(locale, "C") || !strncmp(locale, "C.", 2);
	bool is_turkic = !strncmp(locale, "tr", 2) || !strncmp(locale, "az", 2);

	term->text = value;
	term->needs_locale = (!is_plain && strchr(value, '[')) || (term->low && is_turkic);
	for (; *value; value++)
		term->needs_locale |= (*value & 0x80) != 0;
	return 0;
}

static int read_types(struct parser *parser, const struct primary *primary, const char *value,
		      struct term *term)
{
	for (const char *at = value;; at += 2) {
		const char *letter = *at && *at != 'U' ? strchr(TYPE_LETTERS, *at) : NULL;

		if (!letter || (at[1] && at[1] != ','))
			return refuse(parser, primary, value,
				      "one of f, d, l, p, s, b and c, or several with commas");
		term->low |= UINT64_C(1) << (letter - TYPE_LETTERS);
		if (!at[1])
			return 0;
	}
}

static char take_sign(const char **value)
{
	return **value == '+' || **value == '-' ? *(*value)++ : '\0';
}

static uint64_t saturated(uint64_t count, uint64_t unit)
{
	return count > UINT64_MAX / unit ? UINT64_MAX : count * unit;
}

/* N stands for whatever comes to N units when it is rounded up. */
static int read_count(const char *value, size_t length, uint64_t unit, struct term *term)
{
	char digits[32] = "";
	const char *rest = value;
	char sign = take_sign(&rest);
	uint64_t count;

	length -= (size_t)(rest - value);
	memcpy(digits, rest, length < sizeof(digits) ? length : 0);
	if (number_parse(digits, 0, INT64_MAX, &count))
		return -EINVAL;

	uint64_t most = min(saturated(count, unit), UINT64_MAX - 1);
	uint64_t below = min(saturated(count - !!count, unit), UINT64_MAX - 1);

	term->low = sign == '+' ? most + 1 : sign == '-' || !count ? 0 : below + 1;
	term->high = sign == '+' ? UINT64_MAX : sign == '-' ? below : most;
	if (sign == '-' && !count)
		term->kind = TERM_FALSE;
	return 0;
}

static int read_number(struct parser *parser, const struct primary *primary, const char *value,
		       struct term *term)
{
	return read_count(value, strlen(value), 1, term)
		       ? refuse(parser, primary, value, "N, +N or -N")
		       : 0;
}

static int read_size(struct parser *parser, const struct primary *primary, const char *value,
		     struct term *term)
{
	static const char letters[] = "cwbkMG";
	static const uint64_t units[] = {1, 2, 512, KIB, MIB, 1024 * MIB};
	size_t length = strlen(value);
	const char *letter = length ? strchr(letters, value[length - 1]) : NULL;

	if (read_count(value, length - !!letter, letter ? units[letter - letters] : 512, term))
		return refuse(parser, primary, value, "N, +N or -N, and then c, w, b, k, M or G");
	return 0;
}

static struct timespec shifted(struct timespec time, int64_t seconds, long ns)
{
	time.tv_nsec += ns;

	int carry = time.tv_nsec < 0 ? -1 : time.tv_nsec >= (long)NS_PER_SECOND;

	time.tv_nsec -= carry * (long)NS_PER_SECOND;
	if (__builtin_add_overflow(time.tv_sec, seconds + carry, &time.tv_sec))
		return seconds < 0 ? EARLIEST : LATEST;
	return time;
}

/* An age in days is rounded down, and one in minutes up. */
static int read_age(struct parser *parser, const struct primary *primary, const char *value,
		    struct term *term)
{
	const char *digits = value;
	char sign = take_sign(&digits), *end;
	int64_t unit = (int64_t)term->low;
	double age = strtod(digits, &end) * (double)unit;

	if (end == digits || *end || digits[strspn(digits, "0123456789.")] || !(age < AGE_MAX))
		return refuse(parser, primary, value, "N, +N or -N");

	int64_t rounding = unit == MINUTE ? 0 : sign == '-' ? 1 : DAY;
	struct timespec edge = shifted(parser->expression->now, -(int64_t)age - rounding,
				       -(long)((age - floor(age)) * NS_PER_SECOND));

	term->first = sign == '+' ? EARLIEST : shifted(edge, 0, 1);
	term->last = sign == '+'   ? shifted(edge, 0, -1)
		     : sign == '-' ? LATEST
				   : shifted(edge, unit, 0);
	return 0;
}

static int read_newer(struct parser *parser, UNUSED const struct primary *primary,
		      const char *value, struct term *term)
{
	int error = parser->expression->mtime_of(parser->expression, value, &term->first,
						 parser->problem);

	term->first = shifted(term->first, 0, 1);
	term->last = LATEST;
	return error;
}

static int read_owner(struct parser *parser, const struct primary *primary, const char *value,
		      struct term *term)
{
	const struct passwd *user = term->kind == TERM_UID ? getpwnam(value) : NULL;
	const struct group *group = term->kind == TERM_GID ? getgrnam(value) : NULL;

	if (user || group)
		term->low = user ? user->pw_uid : group->gr_gid;
	else if (number_parse(value, 0, UINT32_MAX, &term->low))
		return refuse(parser, primary, value, "a known name, or a number");
	term->high = term->low;
	return 0;
}

static int read_mode(struct parser *parser, const struct primary *primary, const char *value,
		     struct term *term)
{
	const char *digits = value + (*value == '-' || *value == '/');
	uint64_t bits = strtoull(digits, NULL, 8);

	if (!*digits || digits[strspn(digits, "01234567")] || bits > ALLPERMS)
		return refuse(parser, primary, value, "MODE, -MODE or /MODE, in octal");
	term->high = digits == value ? ALLPERMS : bits;
	term->low = *value == '/' ? 0 : bits;
	if (*value != '/' || !bits)
		return 0;

	/* Some of them is not none of them. */
	int error = add(parser, *term);

	term->kind = TERM_NOT;
	return error;
}

static int read_depth(struct parser *parser, const struct primary *primary, const char *value,
		      struct term *term)
{
	struct expression *expression = parser->expression;
	uint64_t depth;

	if (number_parse(value, 0, INT32_MAX, &depth))
		return refuse(parser, primary, value, "a number");
	*(term->low ? &expression->greatest_depth : &expression->least_depth) = (uint32_t)depth;
	return 0;
}

static int read_server(struct parser *parser, UNUSED const struct primary *primary,
		       const char *value, struct term *term)
{
	return parser->expression->server_of(parser->expression, value, &term->low,
					     parser->problem);
}

static int read_format(struct parser *parser, UNUSED const struct primary *primary,
		       const char *value, struct term *term)
{
	term->text = value;
	return format_check(value, parser->problem);
}

static const struct primary primaries[] = {
	{"-name", read_pattern, TERM_NAME, 0},
	{"-iname", read_pattern, TERM_NAME, 1},
	{"-path", read_pattern, TERM_PATH, 0},
	{"-wholename", read_pattern, TERM_PATH, 0},
	{"-ipath", read_pattern, TERM_PATH, 1},
	{"-type", read_types, TERM_TYPE, 0},
	{"-size", read_size, TERM_SIZE, 0},
	{"-mtime", read_age, TERM_MTIME, DAY},
	{"-mmin", read_age, TERM_MTIME, MINUTE},
	{"-atime", read_age, TERM_ATIME, DAY},
	{"-amin", read_age, TERM_ATIME, MINUTE},
	{"-ctime", read_age, TERM_CTIME, DAY},
	{"-cmin", read_age, TERM_CTIME, MINUTE},
	{"-newer", read_newer, TERM_MTIME, 0},
	{"-user", read_owner, TERM_UID, 0},
	{"-group", read_owner, TERM_GID, 0},
	{"-uid", read_number, TERM_UID, 0},
	{"-gid", read_number, TERM_GID, 0},
	{"-links", read_number, TERM_LINKS, 0},
	{"-inum", read_number, TERM_INODE, 0},
	{"-perm", read_mode, TERM_MODE, 0},
	{"-server", read_server, TERM_SERVER, 0},
	{"-mindepth", read_depth, TERM_TRUE, 0},
	{"-maxdepth", read_depth, TERM_TRUE, 1},
	{"-printf", read_format, TERM_ACTION, ACTION_PRINTF},
	{"-print", NULL, TERM_ACTION, ACTION_PRINT},
	{"-print0", NULL, TERM_ACTION, ACTION_PRINT0},
	{"-empty", NULL, TERM_EMPTY, 0},
	{"-lost", NULL, TERM_LOST, 0},
	{"-true", NULL, TERM_TRUE, 0},
	{"-false", NULL, TERM_FALSE, 0},
	{"-xdev", NULL, TERM_TRUE, 0},
};

static int refuse_word(struct parser *parser, const char *word)
{
	static const char *const commands[] = {"-exec", "-execdir", "-ok", "-delete", "-ls"};
	struct text_excerpt shown = text_brief(word);
	struct text_guess guess = {.typed = word};

	if (*word != '-')
		return problem_set(parser->problem, -EINVAL,
				   "unexpected \"%s\"; put paths first, and patterns in quotes",
				   shown.text);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(word, commands[i]))
			return problem_set(parser->problem, -EINVAL,
					   "there is no %s here; use -print0 and xargs -0", word);
	for (size_t i = 0; i < ARRAY_SIZE(primaries); i++)
		text_guess_offer(&guess, primaries[i].word);
	return problem_set(parser->problem, -EINVAL, "there is no %s here%s%s", shown.text,
			   guess.best ? "; " : "",
			   guess.best ? text_guess_advice(&guess).text : "");
}

static int parse_primary(struct parser *parser)
{
	const char *word = *parser->words++;
	const struct primary *primary = primaries, *end = primaries + ARRAY_SIZE(primaries);

	while (primary < end && strcmp(primary->word, word) != 0)
		primary++;
	if (primary == end)
		return refuse_word(parser, word);
	if (primary->read && !*parser->words)
		return problem_set(parser->problem, -EINVAL, "%s needs a value", word);

	struct term term = {.kind = primary->kind, .low = primary->low};
	int error = primary->read ? primary->read(parser, primary, *parser->words++, &term) : 0;

	parser->has_action |= term.kind == TERM_ACTION;
	return error ?: add(parser, term);
}

/* --json may stand wherever an operator could. */
static const char *peek(struct parser *parser)
{
	for (; *parser->words && !strcmp(*parser->words, "--json"); parser->words++)
		parser->expression->wants_json = true;
	return *parser->words;
}

static bool comes(struct parser *parser, const char *word, const char *synonym)
{
	const char *next = peek(parser);

	return next && (!strcmp(next, word) || !strcmp(next, synonym ?: word));
}

static bool take(struct parser *parser, const char *word, const char *synonym)
{
	bool is_there = comes(parser, word, synonym);

	parser->words += is_there;
	return is_there;
}

static bool is_at_end_of_terms(struct parser *parser)
{
	return !peek(parser) || comes(parser, ")", NULL) || comes(parser, "-o", "-or");
}

static int parse_alternatives(struct parser *parser);

static int parse_operand(struct parser *parser)
{
	int error;

	if (is_at_end_of_terms(parser) || comes(parser, "-a", "-and"))
		return problem_set(parser->problem, -EINVAL, "a test is missing %s%s",
				   *parser->words ? "before " : "at the end", *parser->words ?: "");
	if (++parser->depth > EXPRESSION_DEPTH_MAX)
		return problem_set(parser->problem, -EINVAL,
				   "the expression is nested over %d deep", EXPRESSION_DEPTH_MAX);
	if (take(parser, "!", "-not")) {
		error = parse_operand(parser) ?: add(parser, (struct term){.kind = TERM_NOT});
	} else if (take(parser, "(", NULL)) {
		error = parse_alternatives(parser);
		if (!error && !take(parser, ")", NULL))
			error = problem_set(parser->problem, -EINVAL, "a \"(\" has no \")\"");
	} else {
		error = parse_primary(parser);
	}
	parser->depth--;
	return error;
}

static int parse_conjunction(struct parser *parser)
{
	int error = parse_operand(parser);

	while (!error && !is_at_end_of_terms(parser)) {
		take(parser, "-a", "-and");
		error = parse_operand(parser) ?: add(parser, (struct term){.kind = TERM_AND});
	}
	return error;
}

static int parse_alternatives(struct parser *parser)
{
	int error = parse_conjunction(parser);

	while (!error && take(parser, "-o", "-or"))
		error = parse_conjunction(parser) ?: add(parser, (struct term){.kind = TERM_OR});
	return error;
}

int expression_parse(struct expression *expression, char *const *words, struct problem *problem)
{
	struct parser parser = {expression, words, .problem = problem};

	expression->filter = (struct filter){0};
	expression->least_depth = 0;
	expression->greatest_depth = UINT32_MAX;

	int error = peek(&parser) ? parse_alternatives(&parser)
				  : add(&parser, (struct term){.kind = TERM_TRUE});

	if (!error && peek(&parser))
		return problem_set(problem, -EINVAL, "a \")\" has no \"(\"");
	if (error || parser.has_action)
		return error;
	return add(&parser, (struct term){.kind = TERM_ACTION, .low = ACTION_PRINT})
		       ?: add(&parser, (struct term){.kind = TERM_AND});
}
