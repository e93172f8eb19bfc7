#include "lwfs/record/record.h"

#include <stdio.h>

#include "core/setup/output.h"

#define BULK_LEAST (64 * KIB) /* in one note */

void record_text(char *out, size_t size, const char *text)
{
	json_t *string = json_text(text);

	snprintf(out, size, "%s", json_string_value(string) ?: "");
	json_decref(string);
}

struct job_record *job_record_new(uid_t uid, const char *job)
{
	struct job_record *record = calloc(1, sizeof(*record));

	if (!record)
		return NULL;
	record->uid = uid;
	record_text(record->job, sizeof(record->job), job);
	return record;
}

void job_record_free(struct job_record *record)
{
	if (!record)
		return;
	ranking_clear(&record->files);
	ranking_clear(&record->processes);
	ranking_clear(&record->programs);
	ranking_clear(&record->nodes);
	ranking_clear(&record->servers);
	free(record);
}

static struct ranked named(const char *name, const uint64_t bytes[DIRECTIONS])
{
	return (struct ranked){
		.key = hash_key(0, name, strlen(name)),
		.bytes = {bytes[READING], bytes[WRITING]},
		.name = (char *)name,
	};
}

void record_add_served(struct job_record *record, const struct meter *meter, const char *server,
		       const char *node, uint64_t time)
{
	const uint64_t amounts[] = {meter->bytes[READING], meter->bytes[WRITING],
				    meter_metadata_ops(meter)};
	struct ranked entry = named(server, meter->bytes);

	meter_add(&record->served, meter);
	timeline_add(&record->timeline, time, amounts);
	ranking_add(&record->servers, &entry);
	entry = named(node, meter->bytes);
	ranking_add(&record->nodes, &entry);
	sketch_add(&record->all_nodes, entry.key);
}

static void add_calls(struct calls *calls, const struct usage_note *note, enum direction direction)
{
	for (unsigned i = 0; i < SIZE_CLASSES; i++) {
		calls->counts[note->way][i] += cell_calls(note->cells[direction][i]);
		calls->bytes[note->way][i] += cell_bytes(note->cells[direction][i]);
	}
	calls->jumps[note->way] += note->jumps[direction];
}

void record_add_note(struct job_record *record, const struct usage_note *note, const char *node,
		     uint64_t file, const char *name)
{
	const uint64_t bytes[] = {usage_note_bytes(note, READING), usage_note_bytes(note, WRITING)};
	uint64_t process = hash_key(note->process, node, strlen(node));
	struct ranked entry = named(note->program, bytes);
	struct ranked program = entry;

	/* Each sighting counts, if only a little. */
	program.bytes[READING] += !ranked_bytes(&entry);
	if (note->program[0])
		ranking_add(&record->programs, &program);
	for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
		struct calls *calls = &record->calls[direction];

		add_calls(calls, note, direction);
		if (!bytes[direction])
			continue;
		entry.by[direction] = process;
		sketch_add(&calls->processes, process);
		sketch_add(&calls->files, file);
		if (bytes[direction] < BULK_LEAST)
			continue;
		sketch_add(&calls->bulk_files, file);
		sketch_add(&calls->bulk_pairs, hash_key(process ^ file, "", 0));
	}
	if (!ranked_bytes(&entry))
		return;
	entry.key = process;
	entry.name = NULL;
	ranking_add(&record->processes, &entry);
	entry.key = file;
	entry.name = (char *)name;
	if (name)
		ranking_add(&record->files, &entry);
}

static void merge_calls(struct calls *calls, const struct calls *other)
{
	for (unsigned way = 0; way < WAYS; way++) {
		calls->jumps[way] += other->jumps[way];
		for (unsigned i = 0; i < SIZE_CLASSES; i++) {
			calls->counts[way][i] += other->counts[way][i];
			calls->bytes[way][i] += other->bytes[way][i];
		}
	}
	sketch_merge(&calls->processes, &other->processes);
	sketch_merge(&calls->files, &other->files);
	sketch_merge(&calls->bulk_files, &other->bulk_files);
	sketch_merge(&calls->bulk_pairs, &other->bulk_pairs);
}

static void merge(struct job_record *record, const struct job_record *other,
		  void (*join)(struct ranking *, const struct ranking *))
{
	meter_add(&record->served, &other->served);
	timeline_merge(&record->timeline, &other->timeline);
	for (unsigned direction = 0; direction < DIRECTIONS; direction++)
		merge_calls(&record->calls[direction], &other->calls[direction]);
	sketch_merge(&record->all_nodes, &other->all_nodes);
	join(&record->files, &other->files);
	join(&record->processes, &other->processes);
	join(&record->programs, &other->programs);
	join(&record->nodes, &other->nodes);
	join(&record->servers, &other->servers);
}

void record_merge(struct job_record *record, const struct job_record *other)
{
	merge(record, other, ranking_merge);
}

void record_extend(struct job_record *record, const struct job_record *later)
{
	merge(record, later, ranking_extend);
}

uint64_t record_bytes(const struct job_record *record, enum direction direction)
{
	uint64_t bytes = 0;

	if (direction == WRITING)
		return record->served.bytes[WRITING];
	for (unsigned way = 0; way < WAYS; way++)
		bytes += sum_of(record->calls[READING].bytes[way], SIZE_CLASSES);
	return bytes;
}

const char *record_program(const struct job_record *record)
{
	const struct ranked *busiest = record->programs.entries;

	for (unsigned i = 1; i < record->programs.count; i++)
		if (ranked_bytes(&record->programs.entries[i]) > ranked_bytes(busiest))
			busiest = &record->programs.entries[i];
	return record->programs.count && busiest->name ? busiest->name : "";
}
