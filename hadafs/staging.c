#include "hadafs/staging.h"

#define STAGING_FLAGS (2 * STAGING_LACKS_SOURCE - 1)

void code_stage_request(struct codec codec, struct stage_request *request)
{
	code32(codec, &request->version);
	code32(codec, &request->verb);
	code64(codec, &request->task);
	code64(codec, &request->position);
	code32(codec, &request->server);
	codec.wire->failed |= request->task > TASK_ID_MAX || request->position > INT64_MAX;
}

static void code_text(struct codec codec, const char **text)
{
	code_string(codec, text);
	codec.wire->failed |= !*text;
}

static void code_path(struct codec codec, const char **path)
{
	code_text(codec, path);
	codec.wire->failed |= *path && strlen(*path) >= PATH_MAX;
}

static void code_paths(struct codec codec, struct texts *texts)
{
	code32(codec, &texts->count);
	if (codec.reading) {
		bool can_fit = texts->count <= wire_left(codec.wire);

		texts->each = can_fit ? calloc(texts->count + 1, sizeof(*texts->each)) : NULL;
		codec.wire->failed |= !texts->each;
	}
	for (uint32_t i = 0; i < texts->count && !codec.wire->failed; i++)
		code_path(codec, &texts->each[i]);
}

const char *staging_conflict(uint32_t flags)
{
	if ((flags & STAGING_MOVE) && (flags & STAGING_DELETE))
		return "--move and --delete don't go together: a second run would delete what the "
		       "first had moved";
	if ((flags & STAGING_DETACH) && (flags & (STAGING_DRY_RUN | STAGING_VERBOSE)))
		return "--detach leaves nobody to read what -n or -v prints; drop one";
	return NULL;
}

static bool is_sound(const struct staging *staging)
{
	if (staging->kind == STAGING_DRAIN)
		return staging->flags == STAGING_DETACH && staging->sources.count == 1;
	return (staging->kind == STAGING_IN || staging->kind == STAGING_OUT) &&
	       staging->sources.count && !(staging->flags & ~(uint32_t)STAGING_FLAGS) &&
	       !staging_conflict(staging->flags);
}

void code_staging(struct codec codec, struct staging *staging)
{
	code32(codec, &staging->kind);
	code32(codec, &staging->flags);
	code32(codec, &staging->umask);
	code64(codec, &staging->rate);
	codec.wire->failed |= staging->rate && staging->rate < RATE_MIN;
	code_path(codec, &staging->hadafs_root);
	code_path(codec, &staging->global_root);
	code_path(codec, &staging->destination);
	code_paths(codec, &staging->sources);
	code_paths(codec, &staging->excludes);
	codec.wire->failed |= !is_sound(staging) || staging->excludes.count > EXCLUDES_MAX;
}

void staging_free(struct staging *staging)
{
	free(staging->sources.each);
	free(staging->excludes.each);
	*staging = (struct staging){0};
}

void code_tally(struct codec codec, struct tally *tally)
{
	uint32_t *const shorts[] = {&tally->uid,	 &tally->kind,	 &tally->flags,
				    &tally->state,	 &tally->server, &tally->phase,
				    &tally->source_count};
	uint64_t *const longs[] = {&tally->id,	       &tally->started,	     &tally->ended,
				   &tally->files,      &tally->files_done,   &tally->bytes,
				   &tally->bytes_done, &tally->files_copied, &tally->bytes_copied,
				   &tally->deleted,    &tally->failures,     &tally->rounds,
				   &tally->open_files};

	for (size_t i = 0; i < ARRAY_SIZE(shorts); i++)
		code32(codec, shorts[i]);
	for (size_t i = 0; i < ARRAY_SIZE(longs); i++)
		code64(codec, longs[i]);
	code_text(codec, &tally->source);
	code_text(codec, &tally->destination);
	codec.wire->failed |= tally->kind < STAGING_IN || tally->kind > STAGING_DRAIN ||
			      tally->state < TASK_RUNNING || tally->state > TASK_CANCELLED;
}

void code_note(struct codec codec, struct note *note)
{
	code32(codec, &note->kind);
	code_text(codec, &note->path);
	if (note->kind == NOTE_FAILURE)
		code_text(codec, &note->cause);
	codec.wire->failed |= note->kind < NOTE_FAILURE || note->kind > NOTE_DELETE;
}
