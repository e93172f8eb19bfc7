/* What `spillway top` shows at one moment. */
#pragma once

#include "lwfs/record/flow.h"
#include "spillway/history.h"
#include "spillway/watch/words.h"

enum grouping {
	GROUP_BY_JOB,
	GROUP_BY_USER,
	GROUP_BY_NODE,
	GROUP_BY_SERVER,
	GROUPINGS
};

enum order {
	ORDER_TRAFFIC,
	ORDER_READ,
	ORDER_WRITE,
	ORDER_METADATA,
	ORDER_WAIT,
	ORDERS
};

extern const char *const grouping_names[GROUPINGS + 1];
extern const char *const order_names[ORDERS + 1];

struct choice {
	enum grouping by;
	enum order order;
	int64_t uid;
	const char *job;
	uint64_t interval;
};

struct line {
	char name[JOB_TEXT_SIZE]; /* of the job, the node or the server */
	uid_t uid;
	struct word user;
	bool is_down;
	struct flow rate, total;
};

struct view {
	enum grouping by;
	struct line *lines;
	size_t count;
	struct flow rate; /* of all the servers, whoever caused it */
	size_t servers, down;
	bool has_all_users;
	bool is_cut;		/* a server gave only its busiest rows */
	struct problem trouble; /* of the first server that is down */
};

#define VIEW_CUT_NOTICE "Only each server's busiest are counted; narrow it with --job or --user."

void view_fetch(struct panel *panel, const struct choice *choice, struct view *view);
void view_sort(struct view *view, enum order order);
void view_free(struct view *view);

/* How long a line's bar is, and what it is sorted by. */
uint64_t line_measure(const struct flow *flow, enum order order);

json_t *view_as_json(const struct view *view);

/* The table. Its first column has the names, and later ones matter less. */
#define VIEW_COLUMNS 9
#define USER_WIDTH 10

struct column {
	const char *title;
	int width;
};

extern const struct column view_columns[VIEW_COLUMNS];

const char *view_title(const struct view *view);
const char *line_name(const struct view *view, const struct line *line);
struct word line_cell(const struct line *line, unsigned column);

/* Takes over the terminal until the user quits. Returns the exit status. */
int screen_run(struct panel *panel, struct choice *choice);
