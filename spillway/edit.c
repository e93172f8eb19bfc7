#include "spillway/edit.h"

#include <errno.h>
#include <string.h>

#include "core/setup/inifile.h"

struct search {
	const char *section;
	const char *key;
	unsigned header_line; /* 0 while not found */
	unsigned key_line;
	unsigned last_line;
};

static int note_lines(void *context, const struct inifile_entry *entry,
		      struct problem *problem UNUSED)
{
	struct search *search = context;

	if (strcasecmp(entry->section, search->section) != 0)
		return 0;
	search->last_line = entry->line;
	if (!entry->key)
		search->header_line = entry->line;
	else if (!strcasecmp(entry->key, search->key))
		search->key_line = entry->line;
	return 0;
}

static const char *end_of_line(const char *line)
{
	return line + strcspn(line, "\r\n");
}

static const char *find_line(const char *text, unsigned number)
{
	while (--number) {
		text = end_of_line(text);
		text += *text == '\r';
		text += *text == '\n';
	}
	return text;
}

/* Writes all that comes before the key, and returns what comes after its value. */
static const char *write_start(FILE *out, const char *text, const struct search *search)
{
	if (!search->header_line) {
		fprintf(out, "%s\n[%s]\n", text, search->section);
		return "\n";
	}
	const char *line = find_line(text, search->key_line ?: search->header_line);

	if (search->key_line)
		fprintf(out, "%.*s", (int)(line - text), text);
	else
		fprintf(out, "%.*s\n", (int)(end_of_line(line) - text), text);
	return end_of_line(line);
}

static int search_text(const char *text, struct search *search, struct problem *problem)
{
	return inifile_parse("spillway.conf", text, strlen(text), note_lines, search, problem);
}

int edit_config(char **text, const char *section, const char *key, const char *value,
		struct problem *problem)
{
	struct search search = {.section = section, .key = key};
	int error = search_text(*text, &search, problem);
	char *edited = NULL;
	size_t size;

	if (error)
		return error;
	FILE *out = open_memstream(&edited, &size);

	if (!out)
		return problem_set(problem, -ENOMEM, "out of memory");
	const char *rest = write_start(out, *text, &search);

	fprintf(out, "%s = ", key);
	inifile_write_value(out, value);
	fputs(rest, out);
	if (fclose(out) || !edited)
		return problem_set(problem, -ENOMEM, "out of memory");
	free(*text);
	*text = edited;
	return 0;
}

int edit_drop_section(char **text, const char *section, struct problem *problem)
{
	for (;;) {
		struct search search = {.section = section, .key = ""};
		int error = search_text(*text, &search, problem);

		if (error || !search.last_line)
			return error;
		const char *next = find_line(*text, search.last_line + 1);

		memmove(*text + (find_line(*text, search.last_line) - *text), next,
			strlen(next) + 1);
	}
}
