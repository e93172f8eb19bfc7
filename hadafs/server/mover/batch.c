#include "hadafs/server/mover/batch.h"

void code_credential(struct codec codec, struct credential *user)
{
	code32(codec, &user->uid);
	code32(codec, &user->gid);
	code32(codec, &user->group_count);
	codec.wire->failed |= user->group_count > CREDENTIAL_GROUPS_MAX;
	for (uint32_t i = 0; i < user->group_count && !codec.wire->failed; i++)
		code32(codec, &user->groups[i]);
}

void code_batch_head(struct codec codec, struct batch_head *head)
{
	uint32_t version = STAGE_VERSION;

	code32(codec, &version);
	code64(codec, &head->key);
	code64(codec, &head->run);
	code32(codec, &head->kind);
	code32(codec, &head->flags);
	code64(codec, &head->window);
	code_credential(codec, &head->user);
	codec.wire->failed |= version != STAGE_VERSION;
}

static void code_id(struct codec codec, struct file_id *id)
{
	code64(codec, &id->ino);
	code64(codec, &id->stamp);
}

static void code_ref(struct codec codec, struct file_ref *ref)
{
	code_id(codec, &ref->id);
	code_string(codec, &ref->path);
	codec.wire->failed |= !ref->path;
}

static void code_name(struct codec codec, const char **name)
{
	code_string(codec, name);
	codec.wire->failed |= !*name || strlen(*name) > NAME_MAX;
}

void code_job(struct codec codec, struct job *job)
{
	code32(codec, &job->kind);
	if (job->kind == JOB_FILE) {
		code_name(codec, &job->name);
		code_name(codec, &job->new_name);
		code_id(codec, &job->id);
		code32(codec, &job->home);
		code32(codec, &job->flags);
		codec.wire->failed |= !job->from.path;
		return;
	}
	code_ref(codec, &job->from);
	code_ref(codec, &job->to);
	if (job->kind == JOB_DIRECTORY)
		return;
	code64(codec, &job->part.size);
	code32(codec, &job->part.stripe_size);
	code32(codec, &job->part.count);
	code32(codec, &job->part.index);
	codec.wire->failed |= job->kind != JOB_PART || !job->part.stripe_size ||
			      job->part.index >= job->part.count;
}

void code_result(struct codec codec, struct result *result)
{
	code32(codec, &result->verdict);
	code32(codec, &result->error);
	code64(codec, &result->digest);
}

bool job_next(struct wire *jobs, struct job *job)
{
	while (wire_left(jobs) && !jobs->failed) {
		code_job((struct codec){jobs, true}, job);
		if (!jobs->failed && job->kind != JOB_DIRECTORY)
			return true;
	}
	return false;
}
