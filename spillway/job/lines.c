#include "spillway/job/lines.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "core/setup/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"

struct span {
	const char *start;
	size_t length;
};

int lines_refuse(const struct lines *lines, struct problem *problem, const char *format, ...)
{
	char cause[sizeof(problem->text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	return problem_set(problem, -EINVAL, "line %u (%s): %s", lines->number,
			   text_brief(lines->text).text, cause);
}

static bool starts_with(struct span line, const char *start)
{
	return line.length >= strlen(start) && !memcmp(line.start, start, strlen(start));
}

static struct span take_line(struct lines *lines)
{
	const char *stop = memchr(lines->at, '\n', (size_t)(lines->end - lines->at)) ?: lines->end;
	struct span line = {lines->at, (size_t)(stop - lines->at)};

	lines->at = stop + (stop < lines->end);
	if (!lines->count++ && starts_with(line, BYTE_ORDER_MARK))
		line = (struct span){line.start + 3, line.length - 3};
	line.length -= line.length && line.start[line.length - 1] == '\r';
	return line;
}

/* Whether it is meant as one: in any case, indented, or with another mark for the underscore. */
static bool looks_like_directive(struct span line)
{
	const char *at = line.start, *end = at + line.length;

	while (at < end && isblank((unsigned char)*at))
		at++;
	if (end - at < 6 || strncasecmp(at, "#BB", 3) != 0)
		return false;
	at += 3 + !isalpha((unsigned char)at[3]);

	/* The same three letters, in any order. */
	return end - at >= 3 && (memchr(at, 'L', 3) || memchr(at, 'l', 3)) &&
	       (memchr(at, 'U', 3) || memchr(at, 'u', 3)) &&
	       (memchr(at, 'A', 3) || memchr(at, 'a', 3));
}

static int append(struct lines *lines, struct span line, struct problem *problem)
{
	size_t length = strlen(lines->text);
	size_t taken = min(line.length, sizeof(lines->text) - 1 - length);

	*(char *)mempcpy(lines->text + length, line.start, taken) = '\0';
	if (taken < line.length)
		return lines_refuse(lines, problem, "it has over %zu bytes; make it shorter",
				    sizeof(lines->text) - 1);
	for (size_t i = 0; i < line.length; i++)
		if (iscntrl((unsigned char)line.start[i]) && line.start[i] != '\t')
			return lines_refuse(lines, problem,
					    "it has the control character \\x%02x; remove that",
					    line.start[i]);
	return 0;
}

/* A backslash at the end joins the next directive to it. */
static int gather(struct lines *lines, struct span line, struct problem *problem)
{
	lines->number = lines->count;
	lines->text[0] = '\0';

	int error = append(lines, line, problem);

	if (error)
		return error;
	if (!starts_with(line, DIRECTIVE) || !strchr(BLANKS, lines->text[strlen(DIRECTIVE)]))
		return lines_refuse(lines, problem,
				    "start it with exactly \"" DIRECTIVE
				    " \", in the first column");
	if (lines->command)
		return lines_refuse(lines, problem,
				    "it comes after line %u, which is neither a comment nor empty, "
				    "and so would be ignored; move it up",
				    lines->command);
	for (char *last; !error && *(last = strchr(lines->text, '\0') - 1) == '\\';) {
		line = take_line(lines);
		if (!starts_with(line, DIRECTIVE))
			return lines_refuse(lines, problem,
					    "it ends in a backslash, so the next line must start "
					    "with " DIRECTIVE);
		*last = '\0';
		error = append(lines,
			       (struct span){line.start + strlen(DIRECTIVE),
					     line.length - strlen(DIRECTIVE)},
			       problem);
	}
	return error;
}

struct cutter {
	struct lines *lines;
	const char *at;
	char *out, *end;
	struct problem *problem;
};

static int put(struct cutter *cutter, const char *text, size_t length)
{
	if (length > (size_t)(cutter->end - cutter->out))
		return lines_refuse(cutter->lines, cutter->problem, "it is too long; shorten it");
	cutter->out = mempcpy(cutter->out, text, length);
	return 0;
}

static int put_symbol(struct cutter *cutter)
{
	char letter = *cutter->at;
	const char *known = letter ? strchr(PLAN_SYMBOLS, letter) : NULL;
	const char *value = known ? cutter->lines->reading->symbols[known - PLAN_SYMBOLS] : NULL;

	cutter->at += letter != '\0';
	if (value || letter == '%')
		return put(cutter, value ?: "%", value ? strlen(value) : 1);
	return lines_refuse(cutter->lines, cutter->problem,
			    "%%%.1s %s; use %%j for the job, %%u for the user, %%d for the working "
			    "directory, or %%%% for a percent sign",
			    &letter, known ? "has a value only under Slurm" : "stands for nothing");
}

static bool starts_expansion(char first, char second)
{
	return first == '`' || (first == '$' && (isalnum((unsigned char)second) ||
						 (second && strchr("{(_", second))));
}

static int cut_word(struct cutter *cutter, struct word *word)
{
	char quote = '\0';
	int error = 0;

	*word = (struct word){.key = cutter->out, .is_bare = true};
	while (!error && *cutter->at && (quote || !strchr(BLANKS, *cutter->at))) {
		char each = *cutter->at++;

		if (quote ? each == quote : each == '"' || each == '\'') {
			quote = quote ? '\0' : each;
			word->is_bare = false;
		} else if (each == '=' && !quote && !word->value) {
			error = put(cutter, "", 1);
			word->value = cutter->out;
		} else if (each == '%' && !cutter->lines->reading->is_verbatim) {
			error = put_symbol(cutter);
			word->is_bare = false;
		} else {
			word->has_wildcard |= !quote && (each == '*' || each == '?');
			word->has_variable |= quote != '\'' && starts_expansion(each, *cutter->at);
			error = put(cutter, &each, 1);
		}
	}
	if (!error && quote)
		return lines_refuse(cutter->lines, cutter->problem, "a %c is never closed", quote);
	word->is_bare &= *cutter->at != '\t';
	return error ?: put(cutter, "", 1);
}

static int cut(struct lines *lines, struct problem *problem)
{
	struct cutter cutter = {lines, lines->text + strlen(DIRECTIVE), lines->room,
				lines->room + sizeof(lines->room), problem};
	int error = 0;

	if (!lines->reading->is_verbatim && strstr(lines->text, "\\\\"))
		return lines_refuse(lines, problem,
				    "Slurm replaces no symbol after two backslashes; remove one");
	for (lines->word_count = 0; !error; lines->word_count++) {
		cutter.at += strspn(cutter.at, BLANKS);
		if (!*cutter.at || *cutter.at == '#')
			break;
		if (lines->word_count == WORDS_MAX)
			return lines_refuse(lines, problem,
					    "it has too many words; give each directive its own "
					    "line, and quote a path that has spaces");
		error = cut_word(&cutter, &lines->words[lines->word_count]);
	}
	return error;
}

int lines_next(struct lines *lines, struct problem *problem)
{
	while (lines->at < lines->end) {
		struct span line = take_line(lines);

		if (looks_like_directive(line))
			return gather(lines, line, problem) ?: cut(lines, problem) ?: 1;
		if (memmem(line.start, line.length, "\r" DIRECTIVE, strlen("\r" DIRECTIVE)))
			return problem_set(
				problem, -EINVAL,
				"line %u: a carriage return alone ends no line; save the "
				"script with Unix line endings",
				lines->count);
		if (!line.length || line.start[0] == '#')
			continue;
		lines->command = lines->command ?: lines->count;

		/* A here-document may be another job's script. */
		if (memmem(line.start, line.length, "<<", 2))
			break;
	}
	return 0;
}
