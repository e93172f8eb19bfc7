/*
 * A detached task's file is written when it starts, and again when it ends. Nothing is needed in
 * between: a task that is run again copies only what is missing.
 */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <utlist.h>
#include <xxhash.h>

#include "core/setup/files.h"
#include "core/setup/log.h"
#include "hadafs/server/mover/batch.h"
#include "hadafs/server/mover/stages.h"

#define JOURNAL "tasks"
#define JOURNAL_FORMAT 1
#define JOURNAL_SIZE_MAX (2 * MIB)

struct journal {
	uint32_t format;
	uint64_t group, began;
	struct credential user;
	struct tally tally;
	struct wire staging, notes;
};

static void code_journal(struct codec codec, struct journal *journal)
{
	code32(codec, &journal->format);
	code64(codec, &journal->group);
	code64(codec, &journal->began);
	code_credential(codec, &journal->user);
	code_tally(codec, &journal->tally);
	code_bytes(codec, &journal->staging);
	code_bytes(codec, &journal->notes);

	uint64_t sum = XXH3_64bits(codec.wire->start, wire_used(codec.wire)), stored = sum;

	code64(codec, &stored);
	codec.wire->failed |= stored != sum || journal->format != JOURNAL_FORMAT;
}

static struct path path_of(const struct stage *stage)
{
	return path_format("%s/" JOURNAL "/%0*" PRIx64, stage->mover->settings->store,
			   TASK_ID_DIGITS, stage->tally.id);
}

int journal_write(struct stage *stage, struct tally *tally)
{
	if (!stage_has(stage, STAGING_DETACH))
		return 0;

	/* No mutex is needed: only its own thread changes a detached task's notes. */
	struct journal journal = {JOURNAL_FORMAT,
				  stage->group,
				  stage->began,
				  stage->user,
				  *tally,
				  buffer_wire(&stage->encoded),
				  buffer_wire(&stage->notes)};
	int store = stage->mover->group->store.directory;
	AUTO_BUFFER(bytes);

	if (mkdirat(store, JOURNAL, 0700) == 0 && fsync(store) < 0)
		return -errno;
	BUFFER_CODE(&bytes, JOURNAL_SIZE_MAX, code_journal, &journal);
	return replace_file_durably(path_of(stage).text, bytes.data, bytes.size, NULL);
}

void journal_remove(const struct stage *stage)
{
	if (stage_has(stage, STAGING_DETACH))
		unlink(path_of(stage).text);
}

static int newest_first(const struct stage *a, const struct stage *b)
{
	return (a->began < b->began) - (a->began > b->began);
}

static bool load(struct mover *mover, int directory, const char *name)
{
	AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
	AUTO_FREE void *bytes = must_realloc(NULL, JOURNAL_SIZE_MAX);
	ssize_t size = fd < 0 ? -1 : read(fd, bytes, JOURNAL_SIZE_MAX);
	struct wire wire = wire_over(bytes, (size_t)max(size, (ssize_t)0));
	struct journal journal = {0};

	code_journal((struct codec){&wire, true}, &journal);

	struct stage *stage = wire_finished(&wire) ? stage_create(mover, journal.tally.id,
								  &journal.user, journal.staging)
						   : NULL;

	if (!stage)
		return false;
	journal.tally.source = stage->tally.source;
	journal.tally.destination = stage->tally.destination;
	stage->tally = journal.tally;
	stage->group = journal.group;
	stage->began = journal.began;
	buffer_add(&stage->notes, journal.notes.at, wire_left(&journal.notes));
	DL_INSERT_INORDER(mover->stages, stage, newest_first);
	return true;
}

int journal_load(struct mover *mover)
{
	DIR *listing = opendir(path_format("%s/" JOURNAL, mover->settings->store).text);

	if (!listing)
		return errno == ENOENT ? 0 : -errno;
	for (struct dirent *entry; (entry = readdir(listing));) {
		if (strlen(entry->d_name) != TASK_ID_DIGITS)
			unlinkat(dirfd(listing), entry->d_name, 0); /* a draft */
		else if (!load(mover, dirfd(listing), entry->d_name))
			log_error("%s/" JOURNAL "/%s is damaged, or of a later format; start that "
				  "task again, and remove the file",
				  mover->settings->store, entry->d_name);
	}
	closedir(listing);
	return 0;
}
