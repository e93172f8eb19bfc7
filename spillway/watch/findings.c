#include "spillway/watch/findings.h"

#include <inttypes.h>

/* With this share of the bytes, one process is the job's only writer or reader that matters. */
#define LONE_SHARE 0.9

#define HEAVY_OPS_LEAST 200
#define HEAVY_BYTES_PER_OP (16 * KIB)

const char *const way_keys[WAYS] = {"fuse",	 "page_cache", "libio",
				    "unmounted", "libhadafs",  "copy"};
const char *const way_names[WAYS] = {"FUSE",	  "FUSE, page cache",  "LIBIO", "LIBIO, no mount",
				     "libhadafs", "copy at the server"};

const char *layout_name(enum layout layout, enum direction direction)
{
	switch (layout) {
	case LAYOUT_ONE_PROCESS:
		return direction == READING ? "one reader" : "one writer";
	case LAYOUT_FILE_PER_PROCESS:
		return "file per process";
	case LAYOUT_SHARED_FILE:
		return "shared file";
	default:
		return "none";
	}
}

struct word size_class_word(unsigned size_class)
{
	bool is_last = size_class == SIZE_CLASSES - 1;
	uint64_t limit = size_class_limit(size_class - is_last);
	struct word word;

	snprintf(word.text, sizeof(word.text), "%s%" PRIu64 "%s%s", is_last ? "" : "<",
		 limit < KIB ? limit : limit / KIB, limit < KIB ? "" : "K", is_last ? "+" : "");
	return word;
}

/* Goes by bytes if the busiest files have most of them, and else by the number of files. */
static bool shares_files(const struct job_record *record, enum direction direction,
			 const struct pattern *pattern)
{
	const struct calls *calls = &record->calls[direction];
	uint64_t ranked = 0, shared = 0;

	for (unsigned i = 0; i < record->files.count; i++) {
		const struct ranked *file = &record->files.entries[i];

		ranked += file->bytes[direction];
		shared += file->by[direction] == SEVERAL_PROCESSES_KEY ? file->bytes[direction] : 0;
	}
	if (share_of(ranked, pattern->bytes) >= 0.5 || !calls->bulk_files.count)
		return share_of(shared, ranked) >= 0.5;
	return 2 * sketch_count(&calls->bulk_pairs) >= 3 * sketch_count(&calls->bulk_files);
}

static enum layout layout_of(const struct job_record *record, enum direction direction,
			     const struct pattern *pattern)
{
	if (!pattern->bytes)
		return LAYOUT_NONE;
	if (pattern->processes == 1 || pattern->busiest_share >= LONE_SHARE)
		return LAYOUT_ONE_PROCESS;
	return shares_files(record, direction, pattern) ? LAYOUT_SHARED_FILE
							: LAYOUT_FILE_PER_PROCESS;
}

static void find_pattern(const struct job_record *record, enum direction direction,
			 struct pattern *pattern)
{
	const struct calls *calls = &record->calls[direction];
	uint64_t busiest = 0;

	for (unsigned way = 0; way < WAYS; way++) {
		pattern->calls_by_way[way] = sum_of(calls->counts[way], SIZE_CLASSES);
		pattern->bytes_by_way[way] = sum_of(calls->bytes[way], SIZE_CLASSES);
		for (unsigned i = 0; i < SIZE_CLASSES; i++)
			pattern->calls_by_size[i] += calls->counts[way][i];
	}
	for (unsigned i = 0; i < record->processes.count; i++)
		busiest = max(busiest, record->processes.entries[i].bytes[direction]);
	pattern->calls = sum_of(pattern->calls_by_way, WAYS);
	pattern->bytes = sum_of(pattern->bytes_by_way, WAYS);
	pattern->processes = sketch_count(&calls->processes);
	pattern->files = sketch_count(&calls->files);
	pattern->sequential_share = 1 - share_of(sum_of(calls->jumps, WAYS), pattern->calls);
	pattern->small_share =
		share_of(sum_of(pattern->calls_by_size, SMALL_CLASSES), pattern->calls);
	pattern->busiest_share = share_of(busiest, pattern->bytes);
	pattern->layout = layout_of(record, direction, pattern);
}

void findings_make(const struct job_record *record, struct findings *findings)
{
	uint64_t ops = meter_metadata_ops(&record->served);
	uint64_t bytes = record_bytes(record, READING) + record_bytes(record, WRITING);

	*findings = (struct findings){0};
	find_pattern(record, READING, &findings->patterns[READING]);
	find_pattern(record, WRITING, &findings->patterns[WRITING]);
	findings->is_metadata_heavy =
		ops >= HEAVY_OPS_LEAST && bytes / ops < HEAVY_BYTES_PER_OP &&
		ops >= findings->patterns[READING].calls + findings->patterns[WRITING].calls;
	advise(record, findings);
}
