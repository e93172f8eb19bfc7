/* Any input as a record and as a run of notes. What is accepted can be merged, judged and stored.
 */
#include "core/setup/output.h"
#include "spillway/watch/findings.h"
#include "tests/fuzz/fuzz.h"

static void use(struct job_record *record)
{
	json_auto_t *stored = record_to_json(record);
	AUTO_RECORD struct job_record *again = NULL;
	struct findings findings;

	REQUIRE(record_from_json(stored, &again) == 0);
	timeline_add(&again->timeline, 1800000000000, (uint64_t[]){1, 2, 3});
	record_merge(record, again);
	REQUIRE(record->timeline.count <= TIMELINE_SLOTS);
	findings_make(record, &findings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_auto_t *object = json_loadb((const char *)data, size, 0, NULL);
	AUTO_RECORD struct job_record *record = NULL;
	struct wire wire = wire_over(data, size);
	struct usage_note note;

	if (record_from_json(object, &record)) {
		record = job_record_new(0, "");
		while (usage_note_get(&wire, &note) == 0)
			record_add_note(record, &note, "node", note.token >> 1, note.program);
	}
	use(record);
	return 0;
}
