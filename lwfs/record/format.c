/*
 * A record as JSON; docs/monitoring.md has the fields. The layout is written once, and walked in
 * either direction. A list of counts leaves out the zeros at its end.
 */
#include <errno.h>

#include "core/setup/output.h"
#include "lwfs/record/record.h"

struct walk {
	json_t *object;
	bool reading;
	bool *failed;
};

static void put(struct walk walk, const char *key, json_t *value)
{
	*walk.failed |= json_object_set_new(walk.object, key, value) != 0;
}

static struct walk enter(struct walk walk, const char *key)
{
	if (!walk.reading)
		put(walk, key, json_object());
	walk.object = json_object_get(walk.object, key);
	*walk.failed |= !json_is_object(walk.object);
	return walk;
}

static uint64_t count_from(struct walk walk, const json_t *value)
{
	*walk.failed |= !json_is_integer(value) || json_integer_value(value) < 0;
	return (uint64_t)json_integer_value(value);
}

static void walk_count(struct walk walk, const char *key, uint64_t *count)
{
	if (walk.reading)
		*count = count_from(walk, json_object_get(walk.object, key));
	else
		put(walk, key, json_count(*count));
}

/* Returns how many it read or wrote. */
static size_t walk_counts(struct walk walk, const char *key, void *array, size_t size)
{
	uint64_t *counts = array;
	size_t count = size / sizeof(*counts);
	json_t *list = walk.reading ? json_object_get(walk.object, key) : json_array();

	if (walk.reading) {
		*walk.failed |= !json_is_array(list) || json_array_size(list) > count;
		count = min(count, json_array_size(list));
		for (size_t i = 0; i < count; i++)
			counts[i] = count_from(walk, json_array_get(list, i));
		return count;
	}
	while (count && !counts[count - 1])
		count--;
	for (size_t i = 0; i < count; i++)
		*walk.failed |= json_array_append_new(list, json_count(counts[i])) != 0;
	put(walk, key, list);
	return count;
}

#define WALK_COUNTS(walk, owner, field)                                                            \
	walk_counts(walk, #field, &(owner)->field, sizeof((owner)->field))

static void walk_sketch(struct walk walk, const char *key, struct sketch *sketch)
{
	uint64_t hashes[SKETCH_SIZE] = {0};

	for (unsigned i = 0; i < sketch->count; i++)
		hashes[i] = sketch->hashes[i];

	size_t count = walk_counts(walk, key, hashes, sizeof(hashes));

	for (size_t i = 0; walk.reading && i < count; i++)
		sketch_add(sketch, hashes[i]);
}

static void walk_meter(struct walk walk, struct meter *meter)
{
	WALK_COUNTS(walk, meter, bytes);
	WALK_COUNTS(walk, meter, lent_bytes);
	walk_count(walk, "failures", &meter->failures);
	WALK_COUNTS(walk, meter, requests);
	WALK_COUNTS(walk, meter, sizes);
	WALK_COUNTS(walk, meter, sized_bytes);
	WALK_COUNTS(walk, meter, wait);
	WALK_COUNTS(walk, meter, service);
}

static bool is_a_step(uint64_t step)
{
	return step % TIMELINE_FIRST_STEP == 0 && step < TIMELINE_TIME_MAX &&
	       __builtin_popcountll(step / TIMELINE_FIRST_STEP) == 1;
}

static void walk_timeline(struct walk walk, struct timeline *timeline)
{
	uint64_t count = timeline->count;

	walk_count(walk, "start", &timeline->start);
	walk_count(walk, "step", &timeline->step);
	walk_count(walk, "count", &count);

	size_t filled = WALK_COUNTS(walk, timeline, slots);

	if (!walk.reading)
		return;
	timeline->count = (unsigned)count;
	if (count > TIMELINE_SLOTS || filled > count * SERIES_COUNT)
		*walk.failed = true;
	else if (!count)
		*walk.failed |= timeline->start || timeline->step;
	else
		*walk.failed |= !is_a_step(timeline->step) || timeline->start % timeline->step ||
				timeline->start >= TIMELINE_TIME_MAX ||
				timeline_end(timeline) >= TIMELINE_TIME_MAX;
}

static void walk_calls(struct walk walk, struct calls *calls)
{
	WALK_COUNTS(walk, calls, counts);
	WALK_COUNTS(walk, calls, bytes);
	WALK_COUNTS(walk, calls, jumps);
	walk_sketch(walk, "processes", &calls->processes);
	walk_sketch(walk, "files", &calls->files);
	walk_sketch(walk, "bulk_files", &calls->bulk_files);
	walk_sketch(walk, "bulk_pairs", &calls->bulk_pairs);
}

/* A name that is read points into the JSON. */
static void walk_ranked(struct walk walk, struct ranked *entry)
{
	walk_count(walk, "key", &entry->key);
	if (entry->head_start || json_object_get(walk.object, "head_start"))
		walk_count(walk, "head_start", &entry->head_start);
	WALK_COUNTS(walk, entry, bytes);
	WALK_COUNTS(walk, entry, by);
	if (walk.reading) {
		entry->name = (char *)json_string_value(json_object_get(walk.object, "name"));
		*walk.failed |= entry->name && strlen(entry->name) > RANKED_NAME_MAX;
	} else if (entry->name) {
		put(walk, "name", json_text(entry->name));
	}
}

static void walk_ranking(struct walk walk, const char *key, struct ranking *ranking)
{
	if (!walk.reading)
		put(walk, key, json_array());

	json_t *list = json_object_get(walk.object, key);
	size_t count = walk.reading ? json_array_size(list) : ranking->count;

	*walk.failed |= !json_is_array(list) || count > RANKING_SIZE;
	for (size_t i = 0; !*walk.failed && i < count; i++) {
		struct ranked entry = walk.reading ? (struct ranked){0} : ranking->entries[i];

		if (!walk.reading)
			json_array_append_new(list, json_object());
		walk.object = json_array_get(list, i);
		walk_ranked(walk, &entry);
		if (walk.reading)
			ranking_add(ranking, &entry);
	}
}

static void walk_record(struct walk walk, struct job_record *record)
{
	walk_meter(enter(walk, "served"), &record->served);
	walk_timeline(enter(walk, "timeline"), &record->timeline);
	for (unsigned direction = 0; direction < DIRECTIONS; direction++)
		walk_calls(enter(walk, direction_names[direction]), &record->calls[direction]);
	walk_sketch(walk, "all_nodes", &record->all_nodes);
	walk_ranking(walk, "files", &record->files);
	walk_ranking(walk, "processes", &record->processes);
	walk_ranking(walk, "programs", &record->programs);
	walk_ranking(walk, "nodes", &record->nodes);
	walk_ranking(walk, "servers", &record->servers);
}

json_t *record_to_json(const struct job_record *record)
{
	json_t *object = json_pack("{s:i, s:s, s:I}", "version", RECORD_VERSION, "job", record->job,
				   "uid", (json_int_t)record->uid);
	bool failed = false;

	walk_record((struct walk){object, false, &failed}, (struct job_record *)record);
	if (!failed)
		return object;
	json_decref(object);
	return NULL;
}

int record_from_json(const json_t *object, struct job_record **result)
{
	bool failed = false;
	struct walk walk = {(json_t *)object, true, &failed};
	const char *job = json_string_value(json_object_get(object, "job"));
	uint64_t version, uid;

	walk_count(walk, "version", &version);
	if (!failed && version != RECORD_VERSION)
		return -EPROTONOSUPPORT;
	walk_count(walk, "uid", &uid);
	if (failed || uid > UINT32_MAX || !job || strlen(job) >= JOB_TEXT_SIZE)
		return -EBADMSG;

	struct job_record *record = job_record_new((uid_t)uid, job);

	if (!record)
		return -ENOMEM;
	walk_record(walk, record);
	if (failed) {
		job_record_free(record);
		return -EBADMSG;
	}
	*result = record;
	return 0;
}
