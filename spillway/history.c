#include "spillway/history.h"

#include <errno.h>

#include "core/setup/output.h"

/* As many as one server gives. */
#define LISTED_MAX 200

int ask_watch(struct respondent *respondent, void *context)
{
	int error = respondent_call_json(respondent, OP_WATCH, context);

	if (error == -EOPNOTSUPP)
		return problem_set(&respondent->problem, error,
				   "it monitors nothing; set monitoring = yes in [cluster]");
	if (error == -EPERM)
		return problem_set(&respondent->problem, error,
				   "only its administrator sees other users; leave out --user");
	return error;
}

bool watch_was_refused(const struct panel *panel)
{
	const struct respondent *refuser = NULL;

	for (size_t i = 0; i < panel->count; i++) {
		if (!panel->respondents[i].error)
			return false;
		if (panel->respondents[i].error == -EPERM)
			refuser = refuser ?: &panel->respondents[i];
	}
	if (refuser)
		log_error("%s: %s", refuser->name, refuser->problem.text);
	return refuser;
}

json_t *watch_query(const char *ask, int64_t uid, const char *job)
{
	json_t *query = json_pack("{s:s}", "ask", ask);

	if (uid != EVERY_USER)
		json_object_set_new(query, "uid", json_integer(uid));
	if (job) {
		char name[JOB_NAME_SIZE]; /* as clients cut it */

		snprintf(name, sizeof(name), "%s", job);
		json_object_set_new(query, "job", json_text(name));
	}
	return query;
}

/* Takes over `record`. */
static int enter(struct history *history, struct job_record *record)
{
	for (size_t i = 0; i < history->count; i++) {
		const struct job_record *known = history->records[i];

		if (known->uid == record->uid && strcmp(known->job, record->job) == 0) {
			record_merge(history->records[i], record);
			job_record_free(record);
			return 0;
		}
	}

	struct job_record **records =
		reallocarray(history->records, history->count + 1, sizeof(struct job_record *));

	if (!records) {
		job_record_free(record);
		return -ENOMEM;
	}
	history->records = records;
	records[history->count++] = record;
	return 0;
}

static void take_answer(struct history *history, struct respondent *respondent)
{
	const json_t *list = json_object_get(respondent->answer, "records");
	int error = json_is_array(list) ? 0 : -EBADMSG;

	history->is_cut |= json_is_true(json_object_get(respondent->answer, "cut"));
	for (size_t i = 0; !error && i < json_array_size(list); i++) {
		struct job_record *record = NULL;

		error = record_from_json(json_array_get(list, i), &record);
		if (record)
			error = enter(history, record);
	}
	if (error)
		respondent->error =
			problem_set(&respondent->problem, error, "can't read its records: %s",
				    error == -EPROTONOSUPPORT
					    ? "they are of another version; upgrade the older side"
					    : strerror(-error));
}

static int latest_first(const void *a, const void *b)
{
	const struct job_record *first = *(struct job_record *const *)a;
	const struct job_record *second = *(struct job_record *const *)b;

	if (timeline_end(&first->timeline) != timeline_end(&second->timeline))
		return timeline_end(&first->timeline) < timeline_end(&second->timeline) ? 1 : -1;
	return strcmp(second->job, first->job);
}

static void sort(struct history *history)
{
	if (history->count)
		qsort(history->records, history->count, sizeof(struct job_record *), latest_first);
}

static bool lists(const json_t *answer, const struct job_record *record)
{
	const json_t *list = json_object_get(answer, "records");

	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *each = json_array_get(list, i);

		if (json_integer_value(json_object_get(each, "uid")) == record->uid &&
		    strcmp(json_string_value(json_object_get(each, "job")) ?: "", record->job) == 0)
			return true;
	}
	return false;
}

/* A server that cut its list may have a part of a job that another one named. */
static void ask_for_the_rest(struct history *history, struct respondent *respondent)
{
	json_auto_t *first = json_incref(respondent->answer);
	size_t count = json_is_true(json_object_get(first, "cut")) ? history->count : 0;

	for (size_t i = 0; i < count && !respondent->error; i++) {
		const struct job_record *record = history->records[i];

		if (lists(first, record))
			continue;

		json_auto_t *query = watch_query("records", record->uid, NULL);

		json_object_set_new(query, "job", json_string(record->job));

		int error = respondent_call_json(respondent, OP_WATCH, query);

		if (error)
			respondent->error =
				problem_set(&respondent->problem, error,
					    "can't get all of its records: %s", strerror(-error));
		else
			take_answer(history, respondent);
	}
}

void history_fetch(struct panel *panel, int64_t uid, const char *job, struct history *history)
{
	json_auto_t *query = watch_query("records", uid, job);

	*history = (struct history){0};
	panel_ask(panel, ask_watch, query);
	for (size_t i = 0; i < panel->count; i++)
		if (!panel->respondents[i].error)
			take_answer(history, &panel->respondents[i]);
	sort(history);
	if (job || !history->is_cut)
		return;
	while (history->count > LISTED_MAX)
		job_record_free(history->records[--history->count]);
	for (size_t i = 0; i < panel->count; i++)
		ask_for_the_rest(history, &panel->respondents[i]);
	sort(history);
}

void history_free(struct history *history)
{
	for (size_t i = 0; i < history->count; i++)
		job_record_free(history->records[i]);
	free(history->records);
	*history = (struct history){0};
}

json_t *history_summary(const struct job_record *record)
{
	const struct timeline *timeline = &record->timeline;

	return json_pack("{s:s, s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "job", record->job,
			 "uid", (json_int_t)record->uid, "program",
			 json_text(record_program(record)), "start",
			 json_count(timeline->start / 1000), "end",
			 json_count((timeline_end(timeline) + 999) / 1000), "read_bytes",
			 json_count(record_bytes(record, READING)), "write_bytes",
			 json_count(record_bytes(record, WRITING)), "metadata_ops",
			 json_count(meter_metadata_ops(&record->served)), "nodes",
			 json_count(sketch_count(&record->all_nodes)), "peak_bytes_per_second",
			 json_count(timeline_peak(timeline)));
}

json_t *history_list(struct panel *panel, int64_t uid)
{
	json_t *list = json_array();
	struct history history;

	history_fetch(panel, uid, NULL, &history);
	for (size_t i = 0; i < history.count; i++)
		json_array_append_new(list, history_summary(history.records[i]));
	history_free(&history);
	return list;
}
