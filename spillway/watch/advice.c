/* Each rule names what it saw, and one step to take. None speaks of a habit too rare to matter. */
#include "core/setup/size.h"
#include "spillway/watch/findings.h"

#define CALLS_LEAST 100
#define BYTES_LEAST (64 * MIB)

static const char *const calls_names[DIRECTIONS] = {"reads", "writes"};

static PRINTF_LIKE(3, 4) void say(struct findings *findings, const char *step, const char *seen,
				  ...)
{
	va_list arguments;

	if (findings->advice_count == ADVICE_MAX)
		return;

	struct advice *advice = &findings->advice[findings->advice_count++];

	va_start(arguments, seen);
	vsnprintf(advice->seen, sizeof(advice->seen), seen, arguments);
	va_end(arguments);
	snprintf(advice->step, sizeof(advice->step), "%s", step);
}

static uint64_t small_calls(const struct calls *calls, enum way way)
{
	return sum_of(calls->counts[way], SMALL_CLASSES);
}

static void on_small_calls(const struct job_record *record, enum direction direction,
			   struct findings *findings)
{
	const struct calls *calls = &record->calls[direction];
	const struct pattern *pattern = &findings->patterns[direction];
	const char *name = calls_names[direction];
	double by_fuse = share_of(small_calls(calls, WAY_FUSE) + small_calls(calls, WAY_PAGE_CACHE),
				  pattern->calls);
	double unmounted = share_of(small_calls(calls, WAY_UNMOUNTED), pattern->calls);

	if (pattern->calls < CALLS_LEAST || !pattern_is_small(pattern))
		return;
	if (by_fuse >= 0.5)
		say(findings,
		    pattern->calls_by_way[WAY_LIBIO] ? "use LIBIO for every process. Where it is "
						       "on, LIBIO_REPORT says why it "
						       "left calls to the kernel."
						     : "use LIBIO, as in 'spillway run PROGRAM'.",
		    "%s of %s were under 8 KiB and came by FUSE", share_word(by_fuse).text, name);
	else if (unmounted >= 0.5 && !record->served.lent_bytes[direction])
		say(findings, "each waits for the server, so use a buffer of 1 MiB.",
		    "%s of %s were under 8 KiB, with nothing mounted", share_word(unmounted).text,
		    name);
	if (pattern_is_sequential(pattern))
		return;
	say(findings,
	    pattern->layout == LAYOUT_SHARED_FILE
		    ? "use collective MPI-IO, or give each process one large range of the file."
	    : direction == READING
		    ? "nothing can be read ahead, so read larger blocks, or in order."
		    : "they can't be merged, so sort them, or gather them in memory first.",
	    "%s of %s were under 8 KiB, and %s were out of order",
	    share_word(pattern->small_share).text, name,
	    share_word(1 - pattern->sequential_share).text);
}

static void on_one_writer(const struct job_record *record, struct findings *findings)
{
	const struct pattern *pattern = &findings->patterns[WRITING];
	uint64_t nodes = sketch_count(&record->all_nodes);

	if (pattern->layout != LAYOUT_ONE_PROCESS || pattern->bytes < BYTES_LEAST || nodes < 2)
		return;
	say(findings, "let each node write its share, since one node's link sets the pace.",
	    "One process wrote %s of the bytes, in a job of %s nodes",
	    share_word(pattern->busiest_share).text, count_word(nodes).text);
}

static void on_metadata(const struct job_record *record, struct findings *findings)
{
	const uint64_t *requests = record->served.requests;
	uint64_t ops = meter_metadata_ops(&record->served);
	uint64_t bytes = record_bytes(record, READING) + record_bytes(record, WRITING);
	bool makes_files = share_of(requests[KIND_CREATE] + requests[KIND_REMOVE], ops) >= 0.05;

	if (!findings->is_metadata_heavy)
		return;
	say(findings,
	    makes_files ? "use fewer and larger files, or keep scratch files on HADAFS."
			: "if it reads software or a data set, serve that as a ROFS image.",
	    "The job made %s metadata operations for %s of data", count_word(ops).text,
	    size_label(bytes).text);
}

static void on_syncs(const struct job_record *record, struct findings *findings)
{
	uint64_t syncs = record->served.requests[KIND_SYNC];
	uint64_t bytes = record_bytes(record, WRITING);

	if (syncs >= CALLS_LEAST && bytes / syncs < MIB)
		say(findings, "each waits for the disk, so sync once, when a file is complete.",
		    "The job called fsync %s times, once for every %s", count_word(syncs).text,
		    size_label(bytes / syncs).text);
}

static void on_read_ahead(const struct job_record *record, struct findings *findings)
{
	uint64_t used = record_bytes(record, READING), served = record->served.bytes[READING];

	if (used && served / 2 >= used && served - used >= BYTES_LEAST)
		say(findings, "read longer runs, or ask for a smaller read_ahead on these nodes.",
		    "The servers read %s, and the job used only %s of it", size_label(served).text,
		    size_label(used).text);
}

static void on_servers(const struct job_record *record, struct findings *findings)
{
	const struct meter *served = &record->served;
	uint64_t wait = 0, service = 0;

	for (unsigned i = 0; i < CLASSES; i++) {
		wait += served->wait[i].total_ns;
		service += served->service[i].total_ns;
	}
	if (wait >= service && wait >= NS_PER_SECOND)
		say(findings,
		    "the servers were busy, or the job has a limit. See 'spillway qos list'.",
		    "Requests spent %s of their time at the servers in a queue",
		    share_word(share_of(wait, wait + service)).text);
	if (served->failures)
		say(findings, "check the job's output, its quota and the free space.",
		    "%s request%s met an I/O error or a lack of room",
		    count_word(served->failures).text, served->failures == 1 ? "" : "s");
}

void advise(const struct job_record *record, struct findings *findings)
{
	on_small_calls(record, WRITING, findings);
	on_small_calls(record, READING, findings);
	on_one_writer(record, findings);
	on_metadata(record, findings);
	on_syncs(record, findings);
	on_read_ahead(record, findings);
	on_servers(record, findings);
}
