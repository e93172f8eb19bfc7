/* The full-screen form of `spillway top`. A thread asks the servers, so that keys never wait. */
#include <curses.h>

#include "core/setup/command.h"
#include "core/setup/size.h"
#include "spillway/watch/view.h"

#define KEY_PATIENCE 50 /* milliseconds */
#define PAST_MAX 512
#define TABLE_TOP 5
#define NAME_WIDTH_MIN 12
#define BAR_WIDTH_MIN 6

enum ink {
	INK_READ = 1,
	INK_WRITE,
	INK_METADATA,
	INK_TROUBLE,
};

struct screen {
	struct panel *panel;
	struct choice *choice;
	struct view view;
	struct flow past[PAST_MAX]; /* the servers' rates, the latest first */
	size_t first;		    /* the line at the top */

	pthread_t asker;
	bool is_asking;
	struct choice asked;
	struct view answer;
	uint64_t due_at;
};

static void put(attr_t attributes, const char *text)
{
	int room = COLS - getcurx(stdscr) - 1;

	attrset((int)attributes);
	if (room > 0 && text[0])
		addstr(fit(text, columns_of(text, room + 1) > room ? room : columns_of(text, room))
			       .text);
	attrset(A_NORMAL);
}

static void draw_title(const struct screen *screen)
{
	const struct view *view = &screen->view;

	move(0, 0);
	put(A_BOLD, "Spillway  ");
	put(view->down ? COLOR_PAIR(INK_TROUBLE) | A_BOLD : A_NORMAL,
	    path_format("%zu of %zu servers answer", view->servers - view->down,
			screen->panel->count)
		    .text);
	if (screen->choice->job)
		put(A_NORMAL, path_format(", job %s", job_word(screen->choice->job)).text);
	if (!view->has_all_users && view->down < view->servers)
		put(A_NORMAL, ", your jobs only");
	if (getcurx(stdscr) < COLS - 10)
		mvaddstr(0, COLS - 9,
			 date_word((uint64_t)time(NULL) * 1000).text + strlen("2000-01-01 "));
}

static void draw_past(const struct screen *screen, int y, enum ink ink, enum flow_field field)
{
	static const char *const names[] = {[INK_READ] = "read", "write", "metadata"};
	static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
	static const char *const marks[] = {"_", ".", ":", "-", "=", "*", "#"};
	uint64_t now = screen->view.rate.of[field], most = 0;

	move(y, 0);
	put(COLOR_PAIR(ink), path_format("%-8s ", names[ink]).text);
	put(A_BOLD, path_format("%10s/s  ",
				ink == INK_METADATA ? count_word(now).text : size_label(now).text)
			    .text);

	int width = min(COLS - getcurx(stdscr) - 1, PAST_MAX);

	for (int i = 0; i < width; i++)
		most = max(most, screen->past[i].of[field]);
	while (width-- > 0) {
		uint64_t rate = screen->past[width].of[field];

		put(rate ? COLOR_PAIR(ink) : A_DIM,
		    (MB_CUR_MAX > 1 ? blocks : marks)[(int)(6 * share_of(rate, most) + 0.5)]);
	}
}

struct table {
	int name_width;
	bool has_user;
	unsigned columns;
	int bar_width;
	uint64_t most; /* the measure of the longest bar */
};

static struct table lay_out(const struct screen *screen)
{
	const struct view *view = &screen->view;
	struct table table = {NAME_WIDTH_MIN, view->by == GROUP_BY_JOB, 0, 0, 0};
	int room = COLS - 1 - (table.has_user ? USER_WIDTH + 1 : 0);

	for (size_t i = 0; i < view->count; i++) {
		table.name_width = max(table.name_width,
				       columns_of(line_name(view, &view->lines[i]), COLS / 5));
		table.most =
			max(table.most, line_measure(&view->lines[i].rate, screen->choice->order));
	}
	room -= table.name_width;
	while (table.columns < VIEW_COLUMNS && room > view_columns[table.columns].width)
		room -= view_columns[table.columns++].width + 1;
	table.bar_width = room - 2 >= BAR_WIDTH_MIN ? room - 2 : 0;
	return table;
}

static void draw_bar(const struct screen *screen, const struct table *table,
		     const struct line *line)
{
	const uint64_t *rate = line->rate.of;
	uint64_t weight = flow_weight(&line->rate);
	double share = share_of(line_measure(&line->rate, screen->choice->order), table->most);
	int length = share > 0 ? max((int)(share * table->bar_width + 0.5), 1) : 0;

	put(A_NORMAL, "  ");
	for (int i = 0; i < min(length, table->bar_width); i++) {
		double place = (i + 0.5) / length;
		enum ink ink =
			place < share_of(rate[FLOW_READ_BYTES], weight) ? INK_READ
			: place < share_of(rate[FLOW_READ_BYTES] + rate[FLOW_WRITE_BYTES], weight)
				? INK_WRITE
				: INK_METADATA;

		put(COLOR_PAIR(ink), MB_CUR_MAX > 1 ? "■" : "#");
	}
}

/* With no line, it draws the titles. */
static void draw_line(const struct screen *screen, const struct table *table,
		      const struct line *line)
{
	static const enum ink inks[VIEW_COLUMNS] = {INK_READ, INK_WRITE, [3] = INK_METADATA};
	bool is_busy = line && flow_weight(&line->rate);
	attr_t plain = !line	       ? A_REVERSE
		       : line->is_down ? COLOR_PAIR(INK_TROUBLE)
		       : is_busy       ? A_NORMAL
				       : A_DIM;

	put(plain | (is_busy ? A_BOLD : 0),
	    fit(line ? line_name(&screen->view, line) : view_title(&screen->view),
		table->name_width)
		    .text);
	if (table->has_user)
		put(plain,
		    path_format(" %s", fit(line ? line->user.text : "USER", USER_WIDTH).text).text);
	for (unsigned i = 0; i < table->columns; i++)
		put(is_busy ? COLOR_PAIR(inks[i]) : plain,
		    path_format(" %*s", view_columns[i].width,
				line ? line_cell(line, i).text : view_columns[i].title)
			    .text);
	if (line)
		draw_bar(screen, table, line);
	else
		put(plain, fit("", COLS - getcurx(stdscr) - 1).text);
}

static void draw_keys(const struct screen *screen)
{
	move(LINES - 1, 0);
	for (unsigned by = 0; by < GROUPINGS; by++) {
		attr_t mark = by == screen->choice->by ? A_REVERSE : A_NORMAL;

		put(mark | A_BOLD, path_format(" %c", grouping_names[by][0]).text);
		put(mark, path_format("%s ", grouping_names[by] + 1).text);
	}
	put(A_BOLD, "   o");
	put(A_NORMAL, path_format("rder: %s   ", order_names[screen->choice->order]).text);
	put(A_BOLD, "q");
	put(A_NORMAL, "uit");
}

static size_t lines_that_fit(const struct screen *screen)
{
	return (size_t)max(LINES - TABLE_TOP - 2 - (screen->view.down != 0), 0);
}

static void draw(struct screen *screen)
{
	const struct view *view = &screen->view;
	struct table table = lay_out(screen);
	size_t shown = min(view->count, lines_that_fit(screen));

	screen->first = min(screen->first, view->count - shown);
	erase();
	draw_title(screen);
	draw_past(screen, 1, INK_READ, FLOW_READ_BYTES);
	draw_past(screen, 2, INK_WRITE, FLOW_WRITE_BYTES);
	draw_past(screen, 3, INK_METADATA, FLOW_METADATA_OPS);
	if (move(TABLE_TOP, 0) == OK)
		draw_line(screen, &table, NULL);
	for (size_t i = 0; i < shown; i++) {
		move(TABLE_TOP + 1 + (int)i, 0);
		draw_line(screen, &table, &view->lines[screen->first + i]);
	}
	if (!view->count && view->down < view->servers && move(TABLE_TOP + 1, 0) == OK)
		put(A_DIM, "No job is using the servers.");
	if (view->down && move(LINES - 2, 0) == OK)
		put(COLOR_PAIR(INK_TROUBLE), view->trouble.text);
	else if (view->is_cut && move(LINES - 2, 0) == OK)
		put(A_DIM, VIEW_CUT_NOTICE);
	draw_keys(screen);
	if (shown < view->count)
		put(A_DIM, path_format("   %zu-%zu of %zu", screen->first + 1,
				       screen->first + shown, view->count)
				   .text);
	refresh();
}

static void *ask(void *argument)
{
	struct screen *screen = argument;

	view_fetch(screen->panel, &screen->asked, &screen->answer);
	return NULL;
}

/* Returns whether there is a new view. */
static bool keep_up(struct screen *screen)
{
	if (!screen->is_asking &&
	    (clock_now() >= screen->due_at || screen->asked.by != screen->choice->by)) {
		screen->asked = *screen->choice;
		screen->is_asking = pthread_create(&screen->asker, NULL, ask, screen) == 0;
	}
	if (!screen->is_asking || pthread_tryjoin_np(screen->asker, NULL))
		return false;
	screen->is_asking = false;
	view_free(&screen->view);
	screen->view = screen->answer;
	view_sort(&screen->view, screen->choice->order);
	if (clock_now() < screen->due_at)
		return true;
	screen->due_at = clock_now() + screen->choice->interval * NS_PER_SECOND;
	memmove(screen->past + 1, screen->past, sizeof(screen->past) - sizeof(*screen->past));
	screen->past[0] = screen->view.rate;
	return true;
}

static void press(struct screen *screen, int key)
{
	struct choice *choice = screen->choice;
	size_t stride = key == KEY_NPAGE || key == KEY_PPAGE ? lines_that_fit(screen) : 1;

	for (unsigned by = 0; by < GROUPINGS; by++)
		if (key == grouping_names[by][0])
			choice->by = by;
	if (key == '\t')
		choice->by = (choice->by + 1) % GROUPINGS;
	if (key == 'o') {
		choice->order = (choice->order + 1) % ORDERS;
		view_sort(&screen->view, choice->order);
	}
	if (key == KEY_DOWN || key == KEY_NPAGE)
		screen->first += stride;
	if (key == KEY_UP || key == KEY_PPAGE)
		screen->first -= min(stride, screen->first);
}

static void set_up_terminal(void)
{
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
	timeout(KEY_PATIENCE);
	if (start_color() == ERR || use_default_colors() == ERR)
		return;
	init_pair(INK_READ, COLOR_CYAN, -1);
	init_pair(INK_WRITE, COLOR_YELLOW, -1);
	init_pair(INK_METADATA, COLOR_MAGENTA, -1);
	init_pair(INK_TROUBLE, COLOR_RED, -1);
}

int screen_run(struct panel *panel, struct choice *choice)
{
	struct screen screen = {.panel = panel, .choice = choice, .view.by = choice->by};
	SCREEN *terminal = newterm(NULL, stdout, stdin);

	if (!terminal) {
		log_error("the terminal \"%s\" is unknown; set $TERM, or give --once",
			  getenv("TERM") ?: "");
		return EXIT_FAILURE;
	}
	set_up_terminal();
	draw(&screen);
	for (int key; (key = getch()) != 'q' && isatty(STDIN_FILENO);) {
		press(&screen, key);
		if (keep_up(&screen) || key != ERR)
			draw(&screen);
	}
	endwin();
	if (screen.is_asking) /* a server may be keeping it waiting */
		_exit(EXIT_SUCCESS);
	delscreen(terminal);
	view_free(&screen.view);
	return EXIT_SUCCESS;
}
