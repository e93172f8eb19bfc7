#include "core/setup/output.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "core/setup/command.h"
#include "core/setup/log.h"
#include "core/setup/text.h"

static char *escaped_copy(const char *text)
{
	size_t size = TEXT_ESCAPE_GROWTH * strlen(text) + 1;
	char *copy = malloc(size);

	if (copy)
		text_escape(copy, size, text);
	return copy;
}

void print_line(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		return;
	AUTO_FREE char *line = escaped_copy(text);

	free(text);
	if (line)
		puts(line);
}

int print_json(json_t *document)
{
	AUTO_FREE char *text = json_dumps(document, JSON_INDENT(2) | JSON_ENSURE_ASCII);

	json_decref(document);
	if (!text) {
		log_error("out of memory");
		return EXIT_FAILURE;
	}
	puts(text);
	return command_finish(EXIT_SUCCESS);
}

json_t *json_text(const char *text)
{
	json_t *string = json_string(text);
	AUTO_FREE char *escaped = string ? NULL : escaped_copy(text);

	return string ? string : json_string(escaped);
}

static bool is_plain_word(const char *word)
{
	for (const char *at = word; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("/._-+:,@%", *at))
			return false;
	return *word;
}

char *shell_quote(const char *word)
{
	static const char quote[] = "'\\''";

	if (is_plain_word(word))
		return strdup(word);
	char *quoted = malloc(strlen(word) * strlen(quote) + sizeof("''"));

	if (!quoted)
		return NULL;
	char *end = stpcpy(quoted, "'");

	for (; *word; word++)
		end = *word == '\'' ? stpcpy(end, quote) : mempcpy(end, word, 1);
	stpcpy(end, "'");
	return quoted;
}
