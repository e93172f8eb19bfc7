/* Usage, notes and job records: they lose no byte, stay bounded, and refuse nonsense. */
#include <errno.h>

#include "core/setup/output.h"
#include "spillway/watch/findings.h"
#include "tests/unit/unit.h"

#define SOME_TIME UINT64_C(1800000000000)

static void every_size_and_time_is_in_the_class_that_its_limits_say(UNUSED void **state)
{
	for (unsigned i = 0; i + 1 < SIZE_CLASSES; i++) {
		assert_int_equal(size_class_of(size_class_limit(i) - 1), i);
		assert_int_equal(size_class_of(size_class_limit(i)), i + 1);
	}
	for (unsigned i = 0; i + 1 < TIME_BUCKETS; i++) {
		assert_int_equal(time_bucket_of(time_bucket_limit(i)), i);
		assert_int_equal(time_bucket_of(time_bucket_limit(i) + 1), i + 1);
	}
	assert_int_equal(size_class_limit(SMALL_CLASSES - 1), 8 * KIB);
	assert_int_equal(time_bucket_of(UINT64_MAX), TIME_BUCKETS - 1);
}

/* Far more calls than a cell holds. */
static void notes_add_up_to_the_calls_however_fast_they_come(UNUSED void **state)
{
	AUTO_RECORD struct job_record *record = job_record_new(0, "");
	struct call_tally usage = {.due_at = UINT64_MAX};
	struct usage_note note = {.program = ""};
	const uint64_t calls = 3 << CELL_CALL_BITS;

	for (uint64_t i = 0; i < calls; i++)
		if ((usage_count(&usage, READING, 100 * i + i / 1024, 100) || i + 1 == calls) &&
		    usage_take(&usage, &note))
			record_add_note(record, &note, "", 1, NULL);
	assert_int_equal(record_bytes(record, READING), 100 * calls);
	assert_int_equal(record->calls[READING].counts[0][0], calls);
	assert_int_equal(record->calls[READING].jumps[0], calls / 1024 - 1);
}

static struct usage_note any_note(struct dice *dice)
{
	struct usage_note note = {dice_number(dice, 62), dice_throw(dice, 50),
				  dice_throw(dice, WAYS), .program = "some \xff"};

	for (unsigned i = 0; i < 4; i++)
		note.cells[dice_throw(dice, DIRECTIONS)][dice_throw(dice, SIZE_CLASSES)] =
			dice_number(dice, 50);
	note.jumps[dice_throw(dice, DIRECTIONS)] = dice_number(dice, 20);
	return note;
}

static void note_comes_back_and_a_damaged_one_is_refused_or_sound(UNUSED void **state)
{
	struct dice dice = dice_start();

	for (unsigned round = 0; round < 2000; round++) {
		struct usage_note note = any_note(&dice), got;
		uint8_t bytes[256];
		struct wire wire = wire_over(bytes, sizeof(bytes));

		usage_note_put(&wire, &note);

		uint32_t size = (uint32_t)wire_used(&wire);

		wire = wire_over(bytes, size);
		assert_int_equal(usage_note_get(&wire, &got), 0);
		assert_true(wire_finished(&wire));
		assert_string_equal(got.program, note.program);
		got.program = note.program;
		assert_memory_equal(&got, &note, sizeof(note));

		AUTO_FREE uint8_t *damaged = dice_damage(&dice, bytes, &size);

		wire = wire_over(damaged, size);
		if (usage_note_get(&wire, &got) == 0)
			assert_true(got.way < WAYS && strlen(got.program) < PROGRAM_NAME_SIZE);
	}
}

static void add_any(struct dice *dice, struct job_record *record, uint64_t *written)
{
	struct usage_note note = any_note(dice);
	struct meter meter = {.bytes = {0, dice_number(dice, 40)}};

	meter.wait[CLASS_SYNC].buckets[dice_throw(dice, TIME_BUCKETS)] = 1;
	record_add_note(record, &note, "node", hash_key(dice_throw(dice, 300), "", 0), "lwfs/\n");
	record_add_served(record, &meter, "lwfsd-0", "node", SOME_TIME + dice_number(dice, 34));
	*written += meter.bytes[WRITING];
}

static void records_keep_every_byte_through_storing_and_merging(UNUSED void **state)
{
	AUTO_RECORD struct job_record *sum = job_record_new(7, "job");
	struct dice dice = dice_start();
	uint64_t written = 0, in_timeline = 0;

	for (unsigned round = 0; round < 30; round++) {
		AUTO_RECORD struct job_record *record = job_record_new(7, "job"), *loaded = NULL;

		for (unsigned left = dice_throw(&dice, 200); left; left--)
			add_any(&dice, record, &written);

		json_auto_t *stored = record_to_json(record);

		assert_int_equal(record_from_json(stored, &loaded), 0);

		json_auto_t *again = record_to_json(loaded);

		assert_true(json_equal(stored, again));
		assert_memory_equal(&loaded->served, &record->served, sizeof(record->served));
		assert_memory_equal(loaded->calls, record->calls, sizeof(record->calls));
		record_merge(sum, loaded);
	}
	for (unsigned i = 0; i < sum->timeline.count; i++)
		in_timeline += sum->timeline.slots[i][SERIES_WRITE];
	assert_int_equal(record_bytes(sum, WRITING), written);
	assert_int_equal(in_timeline, written);
	assert_in_range(sum->timeline.count, TIMELINE_SLOTS / 2, TIMELINE_SLOTS);
	assert_int_equal(sketch_count(&sum->calls[WRITING].processes), 50);
}

static void timeline_that_no_server_could_have_made_is_refused(UNUSED void **state)
{
	static const struct timeline bad[] = {
		{0, 1000, 1, {{0}}},
		{750, 1500, 1, {{0}}},
		{250, 100, 1, {{0}}},
		{250, 0, 0, {{0}}},
		{250, 0, TIMELINE_SLOTS + 1, {{0}}},
		{250, 0, 1, {{0}, {1}}},
		{250, 250 * TIMELINE_TIME_MAX, 1, {{0}}},
	};
	AUTO_RECORD struct job_record *record = job_record_new(0, ""), *loaded = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		record->timeline = bad[i];

		json_auto_t *stored = record_to_json(record);

		assert_int_equal(record_from_json(stored, &loaded), -EBADMSG);
	}
}

static void sketch_is_exact_for_few_and_close_for_many(UNUSED void **state)
{
	struct sketch even = {0}, all = {0};

	for (uint64_t i = 0; i < 100000; i++) {
		if (i < SKETCH_SIZE)
			assert_int_equal(sketch_count(&all), i);
		sketch_add(&all, hash_key(i, "", 0));
		sketch_add(&even, hash_key(i & ~UINT64_C(1), "", 0));
	}
	assert_in_range(sketch_count(&even), 40000, 60000);
	sketch_merge(&even, &all);
	assert_int_equal(sketch_count(&even), sketch_count(&all));
	assert_in_range(sketch_count(&all), 80000, 120000);
}

static void busy_file_stays_ranked_among_a_flood_of_small_ones(UNUSED void **state)
{
	struct ranking ranking = {0};

	for (uint64_t i = 0; i < 10000; i++)
		ranking_add(&ranking, &(struct ranked){.key = i > 5000 && i % 8 == 0 ? 1 : i + 2,
						       .bytes = {100},
						       .name = "name"});
	ranking_sort(&ranking);
	assert_int_equal(ranking.count, RANKING_SIZE);
	assert_int_equal(ranking.entries[0].key, 1);
	ranking_clear(&ranking);
}

static void steady_file_enters_a_full_ranking_through_many_saves(UNUSED void **state)
{
	AUTO_RECORD struct job_record *stored = job_record_new(0, "");
	AUTO_RECORD struct job_record *part = job_record_new(0, "");

	for (uint64_t key = 2; key < 2 + RANKING_SIZE; key++)
		ranking_add(&stored->files, &(struct ranked){.key = key, .bytes = {1000}});
	ranking_add(&part->files, &(struct ranked){.key = 1, .bytes = {100}});
	for (uint64_t save = 0; save < 20; save++) {
		record_extend(stored, part);

		/* This one would displace it, had it lost its head start. */
		ranking_add(&stored->files, &(struct ranked){.key = 100 + save, .bytes = {1}});

		json_auto_t *object = record_to_json(stored);

		job_record_free(stored);
		assert_int_equal(record_from_json(object, &stored), 0);
	}
	ranking_sort(&stored->files);
	assert_int_equal(stored->files.entries[0].key, 1);
	assert_int_equal(ranked_bytes(stored->files.entries), 2000);
	assert_int_equal(stored->files.entries[0].head_start, 1000);
}

static void wrote(struct job_record *record, unsigned process, unsigned file, enum way way,
		  uint64_t calls, uint64_t size)
{
	struct usage_note note = {.process = process, .way = way, .program = "sim"};
	struct meter meter = {.bytes = {0, calls * size}};
	const char *node = process % 2 ? "odd" : "even";

	note.cells[WRITING][size_class_of(size)] = calls * size << CELL_CALL_BITS | calls;
	record_add_note(record, &note, node, hash_key(file, "", 0), "name");
	record_add_served(record, &meter, "lwfsd-0", node, SOME_TIME);
}

static struct findings findings_of(struct job_record *record)
{
	struct findings findings;

	findings_make(record, &findings);
	job_record_free(record);
	return findings;
}

static void pattern_goes_by_the_bytes_of_thousands_of_processes(UNUSED void **state)
{
	struct job_record *own = job_record_new(0, ""), *shared = job_record_new(0, "");
	struct job_record *funnel = job_record_new(0, ""), *grouped = job_record_new(0, "");

	for (unsigned rank = 0; rank < 5000; rank++) {
		wrote(own, rank, rank + 1, WAY_LIBIO, 8, MIB);
		wrote(own, rank, 0, WAY_LIBIO, 1, 80); /* a log */
		wrote(shared, rank, 0, WAY_LIBIO, 8, MIB);
		wrote(shared, rank, rank + 1, WAY_LIBIO, 1, 80);
		wrote(funnel, 0, 0, WAY_LIBIO, 8, MIB);
		wrote(funnel, rank, rank + 1, WAY_LIBIO, 1, 80);
		wrote(grouped, rank, rank / 4, WAY_LIBIO, 8, MIB);
	}
	assert_int_equal(findings_of(own).patterns[WRITING].layout, LAYOUT_FILE_PER_PROCESS);
	assert_int_equal(findings_of(shared).patterns[WRITING].layout, LAYOUT_SHARED_FILE);
	assert_int_equal(findings_of(grouped).patterns[WRITING].layout, LAYOUT_SHARED_FILE);

	struct findings findings = findings_of(funnel);

	assert_int_equal(findings.patterns[WRITING].layout, LAYOUT_ONE_PROCESS);
	assert_string_equal(findings.advice[0].seen,
			    "One process wrote 99% of the bytes, in a job of 2 nodes");
}

static void advice_names_what_it_saw(UNUSED void **state)
{
	struct job_record *record = job_record_new(0, "");
	struct usage_note read = {.program = "", .cells = {{[7] = MIB << CELL_CALL_BITS | 1}}};

	wrote(record, 0, 0, WAY_FUSE, 920, 8 * KIB - 1);
	wrote(record, 0, 0, WAY_FUSE, 80, 8 * KIB);
	record_add_note(record, &read, "even", 1, NULL);
	record->served.bytes[READING] = 100 * MIB;
	record->served.requests[KIND_SYNC] = 1000;
	record->served.wait[CLASS_WRITE].total_ns = 3 * NS_PER_SECOND;
	record->served.service[CLASS_WRITE].total_ns = NS_PER_SECOND;
	record->served.failures = 1;

	struct findings findings = findings_of(record);

	assert_int_equal(findings.advice_count, 5);
	assert_string_equal(findings.advice[0].seen,
			    "92% of writes were under 8 KiB and came by FUSE");
	assert_contains(findings.advice[1].seen, "fsync 1,000 times");
	assert_contains(findings.advice[2].seen, "used only 1.0 MiB");
	assert_contains(findings.advice[3].seen, "75% of their time");
	assert_contains(findings.advice[4].seen, "1 request met");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_size_and_time_is_in_the_class_that_its_limits_say),
		cmocka_unit_test(notes_add_up_to_the_calls_however_fast_they_come),
		cmocka_unit_test(note_comes_back_and_a_damaged_one_is_refused_or_sound),
		cmocka_unit_test(records_keep_every_byte_through_storing_and_merging),
		cmocka_unit_test(timeline_that_no_server_could_have_made_is_refused),
		cmocka_unit_test(sketch_is_exact_for_few_and_close_for_many),
		cmocka_unit_test(busy_file_stays_ranked_among_a_flood_of_small_ones),
		cmocka_unit_test(steady_file_enters_a_full_ranking_through_many_saves),
		cmocka_unit_test(pattern_goes_by_the_bytes_of_thousands_of_processes),
		cmocka_unit_test(advice_names_what_it_saw),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
