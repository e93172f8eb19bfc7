/* spillway top. */
#include <locale.h>

#include "core/setup/output.h"
#include "core/setup/setting.h"
#include "core/setup/size.h"
#include "core/setup/text.h"
#include "spillway/arguments.h"
#include "spillway/commands.h"
#include "spillway/watch/view.h"

#define COMMAND "spillway top"
#define INTERVAL_MAX 3600

enum {
	OPTION_BY = FIRST_LONG_OPTION,
	OPTION_SORT,
	OPTION_JOB,
	OPTION_USER,
	OPTION_INTERVAL,
	OPTION_ONCE,
	OPTION_JSON,
};

struct options {
	struct choice choice;
	bool once;
	bool json;
};

static int choose(const char *option, const char *const *words, const char *value, unsigned *chosen)
{
	struct text_guess guess = {.typed = value};
	int place = setting_find_word(words, value);

	if (place >= 0) {
		*chosen = (unsigned)place;
		return 0;
	}
	for (; *words; words++)
		text_guess_offer(&guess, *words);
	log_error("%s does not take \"%s\"; %s", option, text_brief(value).text,
		  text_guess_advice(&guess).text);
	return EXIT_USAGE;
}

static int take(void *context, int option, const char *value)
{
	struct options *options = context;
	struct choice *choice = &options->choice;

	switch (option) {
	case OPTION_BY:
		return choose("--by", grouping_names, value, &choice->by);
	case OPTION_SORT:
		return choose("--sort", order_names, value, &choice->order);
	case OPTION_USER:
		return arguments_take_user(COMMAND, value, &choice->uid);
	case OPTION_JOB:
		choice->job = value;
		return 0;
	case OPTION_INTERVAL:
		if (number_parse(value, 1, INTERVAL_MAX, &choice->interval) == 0)
			return 0;
		return command_bad_usage(COMMAND, "--interval takes 1 to %d whole seconds",
					 INTERVAL_MAX);
	default:
		options->json |= option == OPTION_JSON;
		options->once = true;
		return 0;
	}
}

static const struct syntax syntax = {
	.command = COMMAND,
	.help = "Usage: spillway top [-c FILE] [OPTION]...\n"
		"Shows who is using the servers now. Users see only their own jobs.\n"
		"\n"
		"  -c, --config FILE       the config; else $SPILLWAY_CONF, else "
		"/etc/spillway.conf\n"
		"      --by WHAT           job, user, node or server; the keys j, u, n and s\n"
		"      --sort WHAT         traffic, read, write, metadata or wait; the key o\n"
		"      --job JOB           only this job\n"
		"      --user USER         only this user; for administrators\n"
		"      --interval SECONDS  between updates; 1\n"
		"      --once              print one table, as when the output is no terminal\n"
		"      --json              print that as a JSON object\n",
	.options = (const struct option[]){{"by", required_argument, NULL, OPTION_BY},
					   {"sort", required_argument, NULL, OPTION_SORT},
					   {"job", required_argument, NULL, OPTION_JOB},
					   {"user", required_argument, NULL, OPTION_USER},
					   {"interval", required_argument, NULL, OPTION_INTERVAL},
					   {"once", no_argument, NULL, OPTION_ONCE},
					   {"json", no_argument, NULL, OPTION_JSON},
					   COMMON_OPTIONS},
	.take = take,
};

/* With no line, it prints the titles. */
static void print_row(const struct view *view, const struct line *line, int width)
{
	fputs(fit(line ? line_name(view, line) : view_title(view), width).text, stdout);
	if (view->by == GROUP_BY_JOB)
		printf("  %s", fit(line ? line->user.text : "USER", USER_WIDTH).text);
	for (unsigned i = 0; i < VIEW_COLUMNS; i++)
		printf(" %*s", view_columns[i].width,
		       line ? line_cell(line, i).text : view_columns[i].title);
	putchar('\n');
}

static int print_table(const struct view *view)
{
	int width = (int)strlen(view_title(view));

	for (size_t i = 0; i < view->count; i++)
		width = max(width, columns_of(line_name(view, &view->lines[i]), 64));
	print_row(view, NULL, width);
	for (size_t i = 0; i < view->count; i++)
		print_row(view, &view->lines[i], width);
	if (view->is_cut)
		puts(VIEW_CUT_NOTICE);
	return command_finish(EXIT_SUCCESS);
}

static int show(struct panel *panel, void *context)
{
	struct options *options = context;
	struct view view;
	int status = EXIT_FAILURE;
	bool is_live = !options->once && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);

	if (is_live && options->choice.uid == EVERY_USER)
		return screen_run(panel, &options->choice);
	view_fetch(panel, &options->choice, &view);

	bool is_refused = watch_was_refused(panel);

	if (is_refused || is_live) {
		view_free(&view);
		return is_refused ? EXIT_FAILURE : screen_run(panel, &options->choice);
	}
	if (view.down < view.servers)
		status = options->json ? print_json(view_as_json(&view)) : print_table(&view);
	view_free(&view);
	return panel_complain(panel) ?: status;
}

int command_top(int argc, char **argv, const char *config_path)
{
	struct arguments arguments = {.config = config_path};
	struct options options = {.choice = {.uid = EVERY_USER, .interval = 1}};

	if (!arguments_parse(&syntax, argc, argv, &options, &arguments))
		return arguments.status;
	setlocale(LC_CTYPE, "");
	return with_panel(arguments.config, show, &options);
}
