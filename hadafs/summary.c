#include "hadafs/summary.h"

#include "hadafs/map.h"

void code_member(struct codec codec, uint32_t *member)
{
	code32(codec, member);
	codec.wire->failed |= *member >= GROUP_MEMBERS_MAX;
}

void code_summary(struct codec codec, struct summary *summary)
{
	struct attr *attr = &summary->attr;

	code64(codec, &attr->id.ino);
	code64(codec, &attr->id.stamp);
	code32(codec, &attr->mode);
	code32(codec, &attr->nlink);
	code32(codec, &attr->uid);
	code32(codec, &attr->gid);
	code64(codec, &attr->rdev);
	code64(codec, &attr->size);
	code64(codec, &attr->blocks);
	code_time(codec, &attr->atime);
	code_time(codec, &attr->mtime);
	code_time(codec, &attr->ctime);
	code_time(codec, &summary->floor);
	code32(codec, &summary->flags);
	code64(codec, &summary->parent);
	code32(codec, &summary->stripe_size);
	code64(codec, &summary->made);
	code64(codec, &summary->apart);
	code32(codec, &summary->stripe_count);
	if (summary->stripe_count > (summary->stripe_size ? STRIPES_MAX : 1)) {
		summary->stripe_count = 0;
		codec.wire->failed = true;
	}
	for (uint32_t i = 0; i < summary->stripe_count; i++) {
		uint32_t member = summary->stripes[i];

		code_member(codec, &member);
		summary->stripes[i] = (uint16_t)member;
	}
	if (summary->flags & FILE_COUNTED) {
		code64(codec, &summary->quota);
		code64(codec, &summary->capacity);
	} else if (codec.reading) {
		summary->quota = summary->capacity = 0;
	}
}

void summary_take_time(struct summary *summary, struct timespec latest)
{
	if (!time_is_after(latest, summary->floor))
		return;
	summary->attr.mtime = summary->floor = latest;
	if (time_is_after(latest, summary->attr.ctime))
		summary->attr.ctime = latest;
}
