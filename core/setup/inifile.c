/*
 * inih splits the lines. It counts none for its handler, knows no quotes, and is silent about a
 * section until a key follows. So it is fed from here, a line at a time: the feeder counts and
 * vets each, and follows a section's header with an empty "=", which makes inih report it.
 */
#include "core/setup/inifile.h"

#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <stdbool.h>
#include <string.h>

#include "core/setup/text.h"

#define BLANKS " \t"
#define QUOTES "\"'"
#define COMMENT_MARKS "#;"
#define UTF8_MARK "\xef\xbb\xbf"

struct parser {
	const char *next;
	const char *end;
	unsigned line;
	struct text_excerpt excerpt; /* of that line */
	bool header_fed;	     /* the line is a header, and its "=" is still to come */
	bool reporting_header;	     /* that "=" is what inih has now */
	inifile_visitor *visit;
	void *context;
	int error;
	struct problem cause;
};

int inifile_read(const char *path, char **text, size_t *size, struct problem *problem)
{
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	AUTO_FREE char *buffer = file < 0 ? NULL : malloc(INIFILE_MAX_SIZE + 1);
	ssize_t count = buffer ? 1 : -1;
	size_t used = 0;

	while (count > 0 && used <= INIFILE_MAX_SIZE) {
		count = TEMP_FAILURE_RETRY(read(file, buffer + used, INIFILE_MAX_SIZE + 1 - used));
		used += count > 0 ? (size_t)count : 0;
	}
	if (count < 0)
		return problem_set(problem, -errno,
				   "cannot read %s: %m; name a config with -c or $SPILLWAY_CONF",
				   path);
	if (used > INIFILE_MAX_SIZE)
		return problem_set(
			problem, -EFBIG,
			"%s is over %zu MiB, the limit for a config; is it the right file?", path,
			INIFILE_MAX_SIZE / MIB);
	buffer[used] = '\0';
	*text = buffer;
	*size = used;
	buffer = NULL;
	return 0;
}

static bool is_control(char byte)
{
	return ((unsigned char)byte < ' ' && byte != '\t') || byte == 0x7f;
}

bool inifile_can_hold(const char *value)
{
	while (*value && !is_control(*value))
		value++;
	return !*value;
}

static bool is_comment_mark(char byte)
{
	return byte && strchr(COMMENT_MARKS, byte);
}

static bool is_blank_or_comment(const char *text)
{
	text += strspn(text, BLANKS);
	return !*text || is_comment_mark(*text);
}

/* Drops the blanks at both ends of `text`, in place. */
static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, BLANKS);
}

static bool starts_with(const char *text, const char *end, const char *mark)
{
	return (size_t)(end - text) >= strlen(mark) && !memcmp(text, mark, strlen(mark));
}

/* Names the first character in `length` bytes that only looks like the syntax it was meant for. */
static const char *find_lookalike(const char *text, size_t length)
{
	static const struct {
		const char *bytes, *name;
	} lookalikes[] = {
		{"\u00a0", "no-break space"}, {"\u200b", "zero-width space"},
		{"\u3000", "wide space"},     {"\u2018", "curly quote"},
		{"\u201c", "curly quote"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(lookalikes); i++)
		if (memmem(text, length, lookalikes[i].bytes, strlen(lookalikes[i].bytes)))
			return lookalikes[i].name;
	return NULL;
}

/* Copies the next line to `line`, and moves past its LF, CRLF or CR. */
static int take_line(struct parser *parser, char *line)
{
	const char *end;

	parser->line++;
	if (starts_with(parser->next, parser->end, UTF8_MARK)) /* on any line: files get joined */
		parser->next += strlen(UTF8_MARK);
	for (end = parser->next; end < parser->end && *end != '\n' && *end != '\r'; end++)
		if (is_control(*end))
			return problem_set(
				&parser->cause, -EINVAL,
				"the line has a %s byte (0x%02x); save the file as plain "
				"UTF-8 text",
				*end ? "control" : "NUL", *end);
	size_t length = (size_t)(end - parser->next);

	if (length > INIFILE_MAX_LINE)
		return problem_set(
			&parser->cause, -EINVAL,
			"the line is over %zu KiB long; write many hosts as fwd[001-500]",
			INIFILE_MAX_LINE / KIB);
	memcpy(line, parser->next, length);
	line[length] = '\0';
	end += end < parser->end && *end == '\r';
	end += end < parser->end && *end == '\n';
	parser->next = end;
	return 0;
}

static int vet_line(struct parser *parser, const char *line)
{
	const char *lookalike = find_lookalike(line, strcspn(line, QUOTES COMMENT_MARKS));
	const char *close = strchr(line, ']');

	if (lookalike)
		return problem_set(
			&parser->cause, -EINVAL,
			"\"%s\" has a %s; type the line again, or put the value in plain "
			"quotes",
			parser->excerpt.text, lookalike);
	if (*line != '[')
		return 0;
	if (!close)
		return problem_set(&parser->cause, -EINVAL, "\"%s\" has no closing \"]\"; add one",
				   parser->excerpt.text);
	if (!is_blank_or_comment(close + 1)) /* inih would drop it */
		return problem_set(&parser->cause, -EINVAL,
				   "\"%s\" has text after the \"]\"; give that a line of its own",
				   parser->excerpt.text);
	return 0;
}

static char *feed(char *line, int size UNUSED, void *context)
{
	struct parser *parser = context;

	parser->reporting_header = parser->header_fed;
	parser->header_fed = false;
	if (parser->reporting_header)
		return memcpy(line, "=", sizeof("="));
	if (parser->next == parser->end || (parser->error = take_line(parser, line)))
		return NULL;
	const char *start = trim(line);

	parser->excerpt = text_brief(start);
	parser->header_fed = *start == '[';
	parser->error = vet_line(parser, start);
	return parser->error ? NULL : line;
}

/* Removes the quotes in place. Between double ones, \" and \\ stand for their second character. */
static int unquote(const char *key, char *value, struct problem *problem)
{
	const char quote = value[0];
	const char *in = value + 1;

	for (; *in && *in != quote; in++) {
		if (quote == '"' && in[0] == '\\' && (in[1] == '"' || in[1] == '\\'))
			in++;
		*value++ = *in;
	}
	if (!*in)
		return problem_set(problem, -EINVAL, "%s: the closing %c is missing; add it", key,
				   quote);
	if (!is_blank_or_comment(in + 1))
		return problem_set(problem, -EINVAL,
				   "%s: text follows the closing %c; quote the whole value", key,
				   quote);
	*value = '\0';
	return 0;
}

/* A comment starts the value or follows a blank, so that /scratch/run#2 needs no quotes. */
static void cut_comment(char *value)
{
	char *end = value;

	while (*end && !(is_comment_mark(*end) && (end == value || strchr(BLANKS, end[-1]))))
		end++;
	*end = '\0';
	trim(value);
}

static int report(struct parser *parser, char *section, const char *key, char *value)
{
	struct inifile_entry entry = {.line = parser->line, .section = trim(section)};

	if (parser->reporting_header)
		return parser->visit(parser->context, &entry, &parser->cause);
	if (*value == '"' || *value == '\'') {
		int error = unquote(text_brief(key).text, value, &parser->cause);

		if (error)
			return error;
	} else {
		cut_comment(value);
	}
	entry.key = key;
	entry.value = value;
	return parser->visit(parser->context, &entry, &parser->cause);
}

/* Returns false to stop inih. */
static int handle(void *context, const char *section, const char *key, const char *value)
{
	struct parser *parser = context;
	AUTO_FREE char *section_copy = strdup(section);
	AUTO_FREE char *value_copy = strdup(value);

	if (section_copy && value_copy)
		parser->error = report(parser, section_copy, key, value_copy);
	else
		parser->error = problem_set(&parser->cause, -ENOMEM, "out of memory");
	return !parser->error;
}

static void configure_inih(void)
{
	ini_allow_multiline = false; /* an indented line stands alone */
	ini_allow_inline_comments = false;
	ini_allow_bom = false;
	ini_stop_on_first_error = true;
	ini_use_stack = false;
	ini_allow_realloc = false;
	ini_initial_alloc = ini_max_line = INIFILE_MAX_LINE + 1;
}

int inifile_parse(const char *path, const char *text, size_t size, inifile_visitor *visit,
		  void *context, struct problem *problem)
{
	struct parser parser = {
		.next = text, .end = text + size, .visit = visit, .context = context};

	if (starts_with(text, parser.end, "\xff\xfe") || starts_with(text, parser.end, "\xfe\xff"))
		return problem_set(problem, -EINVAL, "%s:1: the file is UTF-16; save it as UTF-8",
				   path);
	configure_inih();
	int result = ini_parse_stream(feed, &parser, handle, &parser);

	if (parser.error)
		return problem_set(problem, parser.error, "%s:%u: %s", path, parser.line,
				   parser.cause.text);
	if (result < 0)
		return problem_set(problem, -ENOMEM, "%s: out of memory", path);
	if (result > 0)
		return problem_set(
			problem, -EINVAL,
			"%s:%u: \"%s\" has no \"=\"; write key = value, or start a comment "
			"with #",
			path, parser.line, parser.excerpt.text);
	return 0;
}

static bool needs_quotes(const char *value)
{
	size_t length = strlen(value);

	return !length || strchr(BLANKS, value[0]) || strchr(BLANKS, value[length - 1]) ||
	       strpbrk(value, QUOTES COMMENT_MARKS) || find_lookalike(value, length);
}

void inifile_write_value(FILE *out, const char *value)
{
	if (!needs_quotes(value)) {
		fputs(value, out);
		return;
	}
	fputc('"', out);
	for (; *value; value++) {
		if (*value == '"' || *value == '\\')
			fputc('\\', out);
		fputc(*value, out);
	}
	fputc('"', out);
}
