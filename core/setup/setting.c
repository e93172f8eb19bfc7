#include "core/setup/setting.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>

#include "core/setup/allowlist.h"
#include "core/setup/hostlist.h"
#include "core/setup/path.h"
#include "core/setup/size.h"
#include "core/setup/text.h"

static struct text_excerpt shown(const struct setting_input *input)
{
	return text_brief(input->text);
}

int setting_path(const struct setting *setting UNUSED, const struct setting_input *input,
		 void *field, struct problem *problem)
{
	char **path = field;

	if (input->text[0] == '~' || input->text[0] == '$')
		return problem_set(problem, -EINVAL,
				   "\"%s\" would need a shell to expand it; write the path in full",
				   shown(input).text);
	free(*path);
	*path = path_absolute(input->directory, input->text);
	if (!*path)
		return problem_set(problem, -ENOMEM, "out of memory");
	if (strlen(*path) >= PATH_MAX)
		return problem_set(problem, -EINVAL,
				   "\"%s\" is too long; a path has under %d bytes",
				   shown(input).text, PATH_MAX);
	return 0;
}

int setting_name(const struct setting *setting, const struct setting_input *input, void *field,
		 struct problem *problem)
{
	const char *text = input->text;
	char **name = field;
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) ||
	       (length && text[length] && strchr("._-", text[length])))
		length++;
	if (text[length] || length > setting->most)
		return problem_set(problem, -EINVAL,
				   "\"%s\" is not a name; start with a letter or digit, and use up "
				   "to %" PRIu64 " of those, \".\", \"_\" and \"-\"",
				   shown(input).text, setting->most);
	free(*name);
	*name = strdup(text);
	return *name ? 0 : problem_set(problem, -ENOMEM, "out of memory");
}

int setting_find_word(const char *const *words, const char *text)
{
	for (int i = 0; words[i]; i++)
		if (!strcasecmp(words[i], text))
			return i;
	return -EINVAL;
}

int setting_text(const struct setting *setting UNUSED, const struct setting_input *input,
		 void *field, struct problem *problem)
{
	char **text = field;

	free(*text);
	*text = strdup(input->text);
	return *text ? 0 : problem_set(problem, -ENOMEM, "out of memory");
}

int setting_allowed(const struct setting *setting, const struct setting_input *input, void *field,
		    struct problem *problem)
{
	return allowlist_check(input->text, problem)
		       ?: setting_text(setting, input, field, problem);
}

int setting_switch(const struct setting *setting UNUSED, const struct setting_input *input,
		   void *field, struct problem *problem)
{
	static const char *const pairs[] = {"no", "yes", "false", "true", "off",
					    "on", "0",	 "1",	  NULL};
	int place = setting_find_word(pairs, input->text);

	if (place < 0)
		return problem_set(problem, place, "\"%s\" is not known; write yes or no",
				   shown(input).text);
	*(bool *)field = place % 2;
	return 0;
}

int setting_choice(const struct setting *setting, const struct setting_input *input, void *field,
		   struct problem *problem)
{
	const char *const *words = setting->words;
	int place = setting_find_word(words, input->text);
	struct text_guess guess = {.typed = input->text};

	if (place >= 0) {
		*(unsigned *)field = (unsigned)place;
		return 0;
	}
	for (size_t i = 0; words[i]; i++)
		text_guess_offer(&guess, words[i]);
	return problem_set(problem, place, "\"%s\" is not known; %s", shown(input).text,
			   text_guess_advice(&guess).text);
}

static int read_number(const struct setting *setting, const struct setting_input *input,
		       uint64_t *number, struct problem *problem)
{
	if (!number_parse(input->text, setting->least, setting->most, number))
		return 0;
	return problem_set(problem, -EINVAL,
			   "\"%s\" is not a whole number from %" PRIu64 " to %" PRIu64,
			   shown(input).text, setting->least, setting->most);
}

int setting_unsigned(const struct setting *setting, const struct setting_input *input, void *field,
		     struct problem *problem)
{
	uint64_t number = 0;
	int error = read_number(setting, input, &number, problem);

	*(unsigned *)field = (unsigned)number;
	return error;
}

int setting_long(const struct setting *setting, const struct setting_input *input, void *field,
		 struct problem *problem)
{
	uint64_t number = 0;
	int error = read_number(setting, input, &number, problem);

	*(long *)field = (long)number;
	return error;
}

int setting_size(const struct setting *setting, const struct setting_input *input, void *field,
		 struct problem *problem)
{
	uint64_t *size = field;
	int error = size_parse(input->text, size);

	if (error == -EINVAL)
		return problem_set(
			problem, error,
			"\"%s\" is not a size; write a whole one, as 4096, 4k, 1M or 2GiB",
			shown(input).text);
	if (error || *size < setting->least || *size > setting->most)
		return problem_set(problem, -EINVAL, "\"%s\" is not a size from %s to %s",
				   shown(input).text, size_label(setting->least).text,
				   size_label(setting->most).text);
	return 0;
}

static int refuse_repeats(const struct hostlist *list, struct problem *problem)
{
	const struct host *twice;

	if (hostlist_find_repeat(list, &twice))
		return problem_set(problem, -ENOMEM, "out of memory");
	if (twice)
		return problem_set(problem, -EINVAL,
				   "%s is listed twice; give each server its own host or port",
				   host_label(twice).text);
	return 0;
}

int setting_hosts(const struct setting *setting, const struct setting_input *input, void *field,
		  struct problem *problem)
{
	hostlist_free(field);
	int error = hostlist_parse(input->text, setting->port, field, problem);

	return error ? error : refuse_repeats(field, problem);
}

int setting_host(const struct setting *setting UNUSED, const struct setting_input *input,
		 void *field, struct problem *problem)
{
	struct host *host = field;
	struct hostlist list;
	int error = hostlist_parse(input->text, host->port, &list, problem);

	if (error)
		return error;
	if (list.count == 1)
		*host = list.hosts[0];
	else
		error = problem_set(problem, -EINVAL, "\"%s\" is %zu hosts; name only one",
				    shown(input).text, list.count);
	hostlist_free(&list);
	return error;
}

void setting_release(const struct setting *setting, void *field)
{
	if (setting->read == setting_path || setting->read == setting_name ||
	    setting->read == setting_text || setting->read == setting_allowed)
		free(*(char **)field);
	else if (setting->read == setting_hosts)
		hostlist_free(field);
}
