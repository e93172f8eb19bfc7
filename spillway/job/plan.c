#include "spillway/job/plan.h"

#include <errno.h>
#include <string.h>

#include "core/setup/size.h"
#include "core/setup/text.h"
#include "spillway/job/lines.h"

/* Room is left for the path of the job's directory. */
#define PATH_LENGTH_MAX (PATH_MAX - 512)

struct parser {
	struct lines lines;
	const struct config *config;
	struct plan *plan;
	struct problem *problem;
	const struct word *values[2];
};

#define refuse(parser, ...) lines_refuse(&(parser)->lines, (parser)->problem, __VA_ARGS__)

const char *global_root_of(const struct config *config, const char *path)
{
	const char *mount = config->lwfs.service.mount, *export = config->lwfs.export;

	if (mount && path_is_within(path, mount))
		return mount;
	return export && path_is_within(path, export) ? export : NULL;
}

/* As Slurm has them: KB is 1,000 bytes, and K or KiB 1,024. It takes what it can't read for bytes.
 */
static int parse_capacity(const char *text, uint64_t *capacity)
{
	const char *unit = text + strspn(text, "0123456789");
	int error = strcasecmp(unit, "B") != 0 && !strpbrk(unit, "Ee") ? size_parse(text, capacity)
								       : -EINVAL;

	if (!error && strlen(unit) == 2 && *capacity) {
		uint64_t count = strtoull(text, NULL, 10), scale = *capacity / count;

		for (*capacity = count; scale > 1; scale /= 1024)
			*capacity *= 1000;
	}
	return error;
}

static int take_buffer(struct parser *parser)
{
	const struct word *pool = parser->values[0], *capacity = parser->values[1];
	const char *group = parser->config ? parser->config->hadafs.group : pool->value;
	struct plan *plan = parser->plan;

	if (plan->capacity)
		return refuse(parser, "the job has a capacity already; keep one of the two lines");
	if (!pool->is_bare || !capacity->is_bare || strlen(pool->value) > CONFIG_GROUP_MAX)
		return refuse(parser, "Slurm would misread it; use no quotes, symbols or tabs");
	if (strcmp(pool->value, group) != 0)
		return refuse(parser, "there is no pool \"%s\"; use pool=%s",
			      text_brief(pool->value).text, group);
	if (parse_capacity(capacity->value, &plan->capacity) ||
	    plan->capacity > PLAN_CAPACITY_MAX || plan->capacity < PLAN_CAPACITY_MIN)
		return refuse(parser,
			      "\"%s\" is no capacity; give a whole number and a unit, from 4KiB to "
			      "1024PiB, as 500GiB",
			      text_brief(capacity->value).text);
	stpcpy(plan->pool, pool->value);
	return 0;
}

static bool means_contents(const char *path)
{
	const char *last = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

	return !*last || !strcmp(last, ".");
}

/* Gives it with no "." or doubled slash, and with its first slash only if `is_absolute`. */
static int tidy_path(struct parser *parser, const char *typed, bool is_absolute, char **tidy)
{
	AUTO_FREE char *whole = path_absolute("/", *typed ? typed : ".");
	bool is_root = whole && !whole[1];

	if (strlen(typed) > PATH_LENGTH_MAX)
		return refuse(parser, "a path has over %d bytes; shorten it", PATH_LENGTH_MAX);
	for (const char *each = typed; *each; each++)
		if ((unsigned char)*each < ' ' ? *each != '\t' : *each == '\x7f')
			return refuse(parser, "a symbol's value has a control character");
	if (!whole || asprintf(tidy, "%s%s",
			       is_absolute ? whole
			       : is_root   ? "./"
					   : whole + 1,
			       !is_root && means_contents(typed) ? "/" : "") < 0) {
		*tidy = NULL;
		return problem_set(parser->problem, -ENOMEM, "out of memory");
	}
	return 0;
}

static int check_plain(struct parser *parser, const struct word *word, bool has_variable)
{
	if (parser->lines.reading->is_verbatim)
		return 0;
	if (has_variable || word->value[0] == '~')
		return refuse(parser,
			      "no shell reads \"%s\"; spell the path out, or use %%d, %%u or %%j",
			      text_brief(word->value).text);
	if (word->has_wildcard)
		return refuse(parser, "no shell expands the wildcard in \"%s\"; name a directory",
			      text_brief(word->value).text);
	return 0;
}

static int take_global(struct parser *parser, const struct word *word, char **path)
{
	const struct config *config = parser->config;
	int error = check_plain(parser, word, word->has_variable)
			    ?: tidy_path(parser, word->value, true, path);

	if (error)
		return error;
	if (word->value[0] != '/')
		return refuse(parser,
			      "the %s is on the global file system, so give its whole path, or "
			      "start it with %%d/ for the working directory",
			      word->key);
	if (!config || global_root_of(config, *path))
		return 0;
	return refuse(parser, "%s is not on the global file system; give a path under %s",
		      text_brief(word->value).text,
		      config->lwfs.service.mount ?: config->lwfs.export ?: "[lwfs] export");
}

/* What follows the job's variable, if it starts with that. */
static const char *after_variable(const struct word *word)
{
	static const char *const spellings[] = {"$HADAFS_JOB_DIR", "${HADAFS_JOB_DIR}"};

	for (size_t i = 0; word->has_variable && i < ARRAY_SIZE(spellings); i++) {
		size_t length = strlen(spellings[i]);

		if (!strncmp(word->value, spellings[i], length) && strchr("/", word->value[length]))
			return word->value + length;
	}
	return NULL;
}

static int take_inner(struct parser *parser, const struct word *word, char **path)
{
	const char *rest = after_variable(word);
	int error = check_plain(parser, word, rest ? !!strpbrk(rest, "$`") : word->has_variable)
			    ?: tidy_path(parser, rest ?: word->value, false, path);

	if (!error &&
	    ((!rest && word->value[0] == '/') || strstr(path_format("/%s/", *path).text, "/../")))
		return refuse(parser,
			      "the %s is in the job's directory, so give its path from there, with "
			      "no \"..\"",
			      word->key);
	return error;
}

static int take_copy(struct parser *parser, bool is_out)
{
	struct plan *plan = parser->plan;

	if (plan->copy_count == PLAN_COPIES_MAX)
		return refuse(parser, "a job has up to %d copies; stage a directory that has them",
			      PLAN_COPIES_MAX);

	struct copying *copy = &plan->copies[plan->copy_count++];

	copy->is_out = is_out;
	return take_global(parser, parser->values[is_out], &copy->global)
		       ?: take_inner(parser, parser->values[!is_out], &copy->inner);
}

static int take_stage_in(struct parser *parser)
{
	return take_copy(parser, false);
}

static int take_stage_out(struct parser *parser)
{
	return take_copy(parser, true);
}

static int take_image(struct parser *parser)
{
	const struct config *config = parser->config;
	struct plan *plan = parser->plan;
	struct problem cause;
	struct label label;

	if (label_parse(parser->values[0]->value, &label, &cause))
		return refuse(parser, "%s", cause.text);
	if (config && (!config->rofs.service.servers.count || !config->rofs.service.mount))
		return refuse(parser, "this cluster has no ROFS; remove the line");
	if (plan->image_count == PLAN_IMAGES_MAX)
		return refuse(parser, "a job has up to %d images", PLAN_IMAGES_MAX);
	for (size_t i = 0; i < plan->image_count; i++)
		if (!strcmp(plan->images[i].name, label.name))
			return refuse(parser, "the job has %s already; keep one of the two lines",
				      label.name);
	plan->images[plan->image_count++] = label;
	return 0;
}

static const struct form {
	const char *verb;
	const char *keys[2];
	int (*take)(struct parser *parser);
} forms[] = {
	{NULL, {"pool", "capacity"}, take_buffer},
	{"stage_in", {"source", "destination"}, take_stage_in},
	{"stage_out", {"source", "destination"}, take_stage_out},
	{"rofs", {"image"}, take_image},
};

static int find_form(struct parser *parser, const struct form **form)
{
	const struct word *first = &parser->lines.words[0];
	struct text_guess guess = {.typed = first->key};

	*form = forms;
	if (first->value || !strcmp(first->key, "pool") || !strcmp(first->key, "capacity"))
		return 0;
	for ((*form)++; *form < forms + ARRAY_SIZE(forms); (*form)++) {
		if (!strcmp(first->key, (*form)->verb))
			return 0;
		text_guess_offer(&guess, (*form)->verb);
	}
	return refuse(parser, "unknown directive \"%s\"; %s", text_brief(first->key).text,
		      text_guess_advice(&guess).text);
}

static int take_setting(struct parser *parser, const struct form *form, const struct word *word)
{
	struct text_guess guess = {.typed = word->key};

	if (!word->value)
		return refuse(
			parser,
			"\"%s\" is not KEY=VALUE; put no space around \"=\", and quote a path "
			"that has spaces",
			text_brief(word->key).text);
	for (size_t i = 0; i < ARRAY_SIZE(form->keys) && form->keys[i]; i++) {
		text_guess_offer(&guess, form->keys[i]);
		if (strcmp(word->key, form->keys[i]) != 0)
			continue;
		if (parser->values[i] || !*word->value)
			return refuse(parser, "give %s= once, with its value right after the \"=\"",
				      word->key);
		parser->values[i] = word;
		return 0;
	}
	return refuse(parser, "unknown key \"%s\"; %s", text_brief(word->key).text,
		      text_guess_advice(&guess).text);
}

static int take_directive(struct parser *parser)
{
	const struct lines *lines = &parser->lines;
	const char *capacity = strstr(lines->text, "capacity=");
	const struct form *form = NULL;
	int error = lines->word_count ? find_form(parser, &form) : 0;

	memset(parser->values, 0, sizeof(parser->values));
	for (size_t i = form != forms; !error && i < lines->word_count; i++)
		error = take_setting(parser, form, &lines->words[i]);
	if (error)
		return error;
	if (capacity && form != forms && !lines->reading->is_verbatim)
		return refuse(parser,
			      "Slurm would take its \"capacity=\" for the job's; avoid that");
	for (size_t i = 0; form && i < ARRAY_SIZE(form->keys); i++)
		if (form->keys[i] && !parser->values[i])
			return refuse(parser, "it lacks %s=; add that", form->keys[i]);
	return form ? form->take(parser) : 0;
}

static int check_whole(const struct parser *parser, unsigned first_copy)
{
	AUTO_FREE char *text = plan_format(parser->plan);

	if (first_copy && !parser->plan->capacity)
		return problem_set(parser->problem, -EINVAL,
				   "line %u: staging needs a directory; add a line such as "
				   "\"" DIRECTIVE " pool=%s capacity=100GiB\"",
				   first_copy,
				   parser->config ? parser->config->hadafs.group : "default");
	if (!text || strlen(text) > PLAN_TEXT_MAX)
		return refuse(parser, "the directives have over %s in all; use fewer paths",
			      size_label(PLAN_TEXT_MAX).text);
	return 0;
}

int plan_parse(const char *script, size_t size, const struct reading *reading, struct plan *plan,
	       struct problem *problem)
{
	struct parser parser = {.lines = {.at = script, .end = script + size, .reading = reading},
				.config = reading->config,
				.plan = plan,
				.problem = problem};
	unsigned first_copy = 0;
	int error;

	*plan = (struct plan){0};
	while ((error = lines_next(&parser.lines, problem)) > 0) {
		error = take_directive(&parser);
		if (error)
			return error;
		first_copy = first_copy ?: plan->copy_count ? parser.lines.number : 0;
	}
	return error ?: check_whole(&parser, first_copy);
}

void plan_free(struct plan *plan)
{
	for (size_t i = 0; i < plan->copy_count; i++) {
		free(plan->copies[i].global);
		free(plan->copies[i].inner);
	}
	*plan = (struct plan){0};
}

static void put_path(FILE *out, const char *key, const char *path)
{
	fprintf(out, " %s='", key);
	for (; *path; path++) {
		if (*path == '\'')
			fputs("'\"'\"", out);
		fputc(*path, out);
	}
	fputc('\'', out);
}

char *plan_format(const struct plan *plan)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	if (plan->capacity)
		fprintf(out, DIRECTIVE " pool=%s capacity=%ju\n", plan->pool,
			(uintmax_t)plan->capacity);
	for (const struct copying *copy = plan->copies; copy < plan->copies + plan->copy_count;
	     copy++) {
		fputs(copy->is_out ? DIRECTIVE " stage_out" : DIRECTIVE " stage_in", out);
		put_path(out, "source", copy_source(copy));
		put_path(out, "destination", copy_destination(copy));
		fputc('\n', out);
	}
	for (size_t i = 0; i < plan->image_count; i++)
		fprintf(out, DIRECTIVE " rofs image=%s\n", label_text(&plan->images[i]).text);
	if (!fclose(out))
		return text;
	free(text);
	return NULL;
}

size_t plan_count_copies(const struct plan *plan, bool is_out)
{
	size_t count = 0;

	for (size_t i = 0; i < plan->copy_count; i++)
		count += plan->copies[i].is_out == is_out;
	return count;
}
