#include "spillway/watch/view.h"

#include "core/setup/output.h"
#include "core/setup/size.h"

const char *const grouping_names[GROUPINGS + 1] = {"job", "user", "node", "server"};
const char *const order_names[ORDERS + 1] = {"traffic", "read", "write", "metadata", "wait"};

const struct column view_columns[VIEW_COLUMNS] = {
	{"READ/s", 10}, {"WRITE/s", 10}, {"I/O/s", 6},	  {"META/s", 6}, {"WAIT", 7},
	{"SERVICE", 7}, {"READ", 10},	 {"WRITTEN", 10}, {"META", 6},
};

static void add_flow(struct flow *flow, const json_t *row, const char *key)
{
	for (unsigned i = 0; i < FLOW_FIELDS; i++)
		flow->of[i] +=
			(uint64_t)json_integer_value(json_array_get(json_object_get(row, key), i));
}

/* `places` has the number of each line, by its names. NULL if memory ran out. */
static struct line *find_line(struct view *view, json_t *places, uid_t uid, const char *name)
{
	struct path key = path_format("%u %s", uid, name);
	const json_t *place = json_object_get(places, key.text);

	if (place)
		return &view->lines[json_integer_value(place)];

	struct line *lines = reallocarray(view->lines, view->count + 1, sizeof(*lines));

	if (!lines)
		return NULL;
	view->lines = lines;
	json_object_set_new(places, key.text, json_count(view->count));
	lines[view->count] = (struct line){.uid = uid};
	snprintf(lines[view->count].name, sizeof(lines->name), "%s", name);
	if (view->by == GROUP_BY_JOB || view->by == GROUP_BY_USER)
		lines[view->count].user = user_word(uid);
	return &lines[view->count++];
}

static void add_row(struct view *view, json_t *places, const json_t *row, const char *name)
{
	struct line *line = find_line(
		view, places, (uid_t)json_integer_value(json_object_get(row, "uid")), name ?: "");

	if (!line)
		return;
	line->is_down = !row;
	add_flow(&line->rate, row, "rate");
	add_flow(&line->total, row, "total");
}

static void add_answer(struct view *view, json_t *places, const struct choice *choice,
		       const struct respondent *respondent)
{
	const json_t *server = json_object_get(respondent->answer, "server");
	const json_t *rows = json_object_get(respondent->answer, "rows");
	json_auto_t *idle = json_object();

	if (respondent->error && !view->down++)
		problem_set(&view->trouble, 0, "%s: %s", respondent->name,
			    respondent->problem.text);
	add_flow(&view->rate, server, "rate");
	view->has_all_users |= json_is_true(json_object_get(respondent->answer, "all_users"));
	view->is_cut |= json_is_true(json_object_get(respondent->answer, "cut"));
	if (view->by == GROUP_BY_SERVER) {
		bool is_filtered = choice->job || choice->uid != EVERY_USER;

		add_row(view, places,
			server && is_filtered ? json_array_get(rows, 0) ?: idle : server,
			respondent->name);
		return;
	}
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);

		add_row(view, places, row,
			json_string_value(json_object_get(row, grouping_names[view->by])));
	}
}

void view_fetch(struct panel *panel, const struct choice *choice, struct view *view)
{
	json_auto_t *query = watch_query("top", choice->uid, choice->job);
	json_auto_t *places = json_object();

	*view = (struct view){.by = choice->by, .servers = panel->count};
	json_object_set_new(query, "by", json_string(grouping_names[choice->by]));
	panel_ask(panel, ask_watch, query);
	for (size_t i = 0; i < panel->count; i++)
		add_answer(view, places, choice, &panel->respondents[i]);
	view_sort(view, choice->order);
}

static uint64_t mean_of(const struct flow *flow, enum flow_field field)
{
	return flow->of[field] / (flow->of[FLOW_TIMED] ?: 1);
}

uint64_t line_measure(const struct flow *flow, enum order order)
{
	switch (order) {
	case ORDER_READ:
		return flow->of[FLOW_READ_BYTES];
	case ORDER_WRITE:
		return flow->of[FLOW_WRITE_BYTES];
	case ORDER_METADATA:
		return flow->of[FLOW_METADATA_OPS];
	case ORDER_WAIT:
		return mean_of(flow, FLOW_WAIT_NS);
	default:
		return flow_weight(flow);
	}
}

static int compare(const void *a, const void *b, void *context)
{
	const struct line *first = a, *second = b;
	enum order order = *(enum order *)context;

	if (line_measure(&first->rate, order) != line_measure(&second->rate, order))
		return line_measure(&first->rate, order) < line_measure(&second->rate, order) ? 1
											      : -1;
	if (line_measure(&first->total, order) != line_measure(&second->total, order))
		return line_measure(&first->total, order) < line_measure(&second->total, order)
			       ? 1
			       : -1;
	return strverscmp(first->name, second->name) ?: strcmp(first->user.text, second->user.text);
}

void view_sort(struct view *view, enum order order)
{
	if (view->count)
		qsort_r(view->lines, view->count, sizeof(*view->lines), compare, &order);
}

void view_free(struct view *view)
{
	free(view->lines);
	*view = (struct view){0};
}

static json_t *flow_as_json(const struct flow *flow)
{
	static const char *const keys[] = {"read_bytes", "write_bytes", "reads", "writes",
					   "metadata_ops"};
	json_t *object = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		json_object_set_new(object, keys[i], json_count(flow->of[i]));
	return object;
}

json_t *view_as_json(const struct view *view)
{
	json_t *rows = json_array();

	for (const struct line *line = view->lines; line < view->lines + view->count; line++) {
		json_t *row = json_object();

		if (view->by != GROUP_BY_USER)
			json_object_set_new(row, grouping_names[view->by], json_text(line->name));
		if (line->user.text[0])
			json_object_update_new(row, json_pack("{s:o, s:I}", "user",
							      json_text(line->user.text), "uid",
							      (json_int_t)line->uid));
		if (view->by == GROUP_BY_SERVER)
			json_object_set_new(row, "up", json_boolean(!line->is_down));
		json_object_update_new(row, flow_as_json(&line->total));
		json_object_update_new(
			row,
			json_pack("{s:o, s:f, s:f}", "per_second", flow_as_json(&line->rate),
				  "mean_wait",
				  (double)mean_of(&line->rate, FLOW_WAIT_NS) / NS_PER_SECOND,
				  "mean_service",
				  (double)mean_of(&line->rate, FLOW_SERVICE_NS) / NS_PER_SECOND));
		json_array_append_new(rows, row);
	}
	return json_pack("{s:s, s:o, s:b}", "by", grouping_names[view->by], "rows", rows,
			 "has_more", view->is_cut);
}

const char *view_title(const struct view *view)
{
	static const char *const titles[GROUPINGS] = {"JOB", "USER", "NODE", "SERVER"};

	return titles[view->by];
}

const char *line_name(const struct view *view, const struct line *line)
{
	if (view->by == GROUP_BY_USER)
		return line->user.text;
	return view->by == GROUP_BY_JOB ? job_word(line->name) : node_word(line->name);
}

struct word line_cell(const struct line *line, unsigned column)
{
	const uint64_t *rate = line->rate.of, *total = line->total.of;
	const uint64_t values[VIEW_COLUMNS] = {
		rate[FLOW_READ_BYTES],
		rate[FLOW_WRITE_BYTES],
		rate[FLOW_READS] + rate[FLOW_WRITES],
		rate[FLOW_METADATA_OPS],
		mean_of(&line->rate, FLOW_WAIT_NS),
		mean_of(&line->rate, FLOW_SERVICE_NS),
		total[FLOW_READ_BYTES],
		total[FLOW_WRITE_BYTES],
		total[FLOW_METADATA_OPS],
	};
	char unit = "bbccttbbc"[column]; /* bytes, a count or a time */
	struct word word = {"-"};

	if (line->is_down && !column)
		return (struct word){"down"};
	if (!values[column])
		return word;
	if (unit != 'b')
		return unit == 'c' ? brief_word(values[column]) : span_word(values[column]);
	snprintf(word.text, sizeof(word.text), "%s", size_label(values[column]).text);
	return word;
}
