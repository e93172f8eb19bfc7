#include "hadafs/server/mover/run.h"

#include <inttypes.h>

#include "core/setup/log.h"

/* For a command that is slow to read them, and for a detached task. */
#define NOTES_WAITING_MAX (4 * MIB)
#define NOTES_KEPT_MAX (512 * KIB)

static char *shown_path(const struct run *run, bool of_source, const char *directory,
			const char *name)
{
	const struct staging *staging = run->staging;
	bool is_global = of_source == (staging->kind == STAGING_IN);
	AUTO_FREE char *inside = path_join(directory, name);

	return path_join(is_global ? staging->global_root : staging->hadafs_root, inside);
}

/* The caller holds the mutex. */
static void add_note(struct run *run, struct note *note)
{
	struct stage *stage = run->stage;
	size_t size = 16 + strlen(note->path) + strlen(note->cause ?: "");

	if (!stage_has(stage, STAGING_DETACH)) {
		while (stage->notes.size > NOTES_WAITING_MAX && !stage_must_end(stage))
			mover_wait(stage->mover, clock_now() + WAIT_TICK);
		BUFFER_CODE(&stage->notes, size, code_note, note);
	} else if (run->notes.size < NOTES_KEPT_MAX) {
		BUFFER_CODE(&run->notes, size, code_note, note);
	} else if (run->staging->kind != STAGING_DRAIN) {
		log_warning("task %0*" PRIx64 ": %s: %s", TASK_ID_DIGITS, stage->tally.id,
			    note->path, note->cause);
	}
}

void run_note(struct run *run, enum note_kind kind, const char *directory, const char *name)
{
	if (!stage_has(run->stage, STAGING_DRY_RUN | STAGING_VERBOSE))
		return;

	AUTO_FREE char *path = shown_path(run, false, directory, name);

	LOCKED(&run->stage->mover->mutex);
	add_note(run, &(struct note){kind, path, NULL});
}

void run_complain(struct run *run, bool of_source, const char *directory, const char *name,
		  const char *cause)
{
	AUTO_FREE char *path = shown_path(run, of_source, directory, name);

	LOCKED(&run->stage->mover->mutex);
	run->failures++;
	run->source_failed |= of_source;
	if (run->staging->kind != STAGING_DRAIN)
		run->stage->tally.failures = run->failures;
	add_note(run, &(struct note){NOTE_FAILURE, path, cause});
}

static int fail(struct run *run, bool of_source, const char *directory, const char *name, int error)
{
	if (!error || stage_must_end(run->stage))
		return error;
	run_complain(run, of_source, directory, name, cause_of(error));

	LOCKED(&run->stage->mover->mutex);
	run->lost_a_server |= error == -ESERVER_LOST;
	return error;
}

int source_fails(struct run *run, const char *directory, const char *name, int error)
{
	bool is_gone = error == -ENOENT || error == -ESTALE || error == -ESOURCE_CHANGED;

	/* What a job renames or removes is no concern of its drain. */
	if (run->staging->kind == STAGING_DRAIN && is_gone && run->folder_count)
		return error;
	return fail(run, true, directory, name, error);
}

int destination_fails(struct run *run, const char *directory, const char *name, int error)
{
	return fail(run, false, directory, name, error);
}

void transfers_add(struct transfers *transfers, struct folder *folder,
		   const struct subject *subject)
{
	struct transfer *transfer = APPEND(transfers->each, transfers->count);

	*transfer = (struct transfer){folder, *subject};
	transfer->subject.name = must_strdup(subject->name);
}

static void transfers_free(struct transfers *transfers)
{
	for (size_t i = 0; i < transfers->count; i++)
		free((char *)transfers->each[i].subject.name);
	free(transfers->each);
}

static void delete_if_safe(struct run *run)
{
	struct stage *stage = run->stage;
	bool is_whole = !roll_call(stage->mover, stage->key, 0).absent && !run->lost_a_server;

	if (is_whole && !run->source_failed && !stage_has(stage, STAGING_LACKS_SOURCE))
		delete_extraneous(run);
	else if (!stage_must_end(stage))
		run_complain(run, false, run->staging->destination, "",
			     is_whole
				     ? "nothing was deleted, since part of the source could not be "
				       "read"
				     : "nothing was deleted, since a server is down");
	for (size_t i = 0; i < run->blocked.count; i++)
		walk_send(run, run->blocked.each[i].folder, &run->blocked.each[i].subject, 0);
	lanes_flush(run);
}

void run_work(struct run *run)
{
	struct stage *stage = run->stage;
	int error = sides_open(&run->sides, stage->mover, &stage->user, run->staging->kind);

	if (!fail(run, run->staging->kind == STAGING_IN, "", "", error)) {
		lanes_open(run);

		bool has_begun = walk(run);

		lanes_flush(run);
		if (has_begun && stage_has(stage, STAGING_DELETE))
			delete_if_safe(run);
		lanes_close(run);
		side_expect_syncs(&run->sides.to, run->folder_count);
		make_links(run);
		finish_folders(run);
	}
	sides_close(&run->sides);
}

static void folder_free(struct folder *folder)
{
	for (size_t i = 0; i < folder->from_count; i++)
		free((char *)folder->from[i].path);
	free(folder->from);
	free((char *)folder->to.path);
	free(folder->relative);
	free(folder);
}

void run_free(struct run *run)
{
	struct linked *linked = run->linked;

	HASH_CLEAR(hh, run->linked);
	for (struct linked *next; linked; linked = next) {
		next = linked->hh.next;
		transfers_free(&linked->names);
		free(linked);
	}
	for (size_t i = 0; i < run->folder_count; i++)
		folder_free(run->folders[i]);
	free(run->folders);
	for (size_t i = 0; i < run->parent_count; i++)
		free(run->parents[i]);
	free(run->parents);
	transfers_free(&run->extraneous);
	transfers_free(&run->blocked);
	buffer_free(&run->notes);
	free(run->next_memory.open);
}
