/* The calls on a shadow that neither read, write nor lock. */
#include <dirent.h>

#include "libio/report.h"
#include "libio/unmounted/attrs.h"
#include "libio/unmounted/loans.h"
#include "libio/unmounted/moves.h"
#include "libio/unmounted/usage.h"

#define LISTING_BATCH (64 * KIB)

static __attribute__((noinline)) int describe_by_path(struct shadow *shadow, struct attr *attr)
{
	char path[PATH_MAX];
	struct request request = {.op = OP_GETATTR, .file = {shadow->record->id, path}};
	struct reply reply = {0};

	record_path(shadow->record, path);

	int error = visit_ask(shadow->visit, shadow->volume, &request, &reply);

	*attr = reply.attr;
	return error;
}

static ssize_t stat_shadow(struct shadow *shadow, void *status)
{
	struct attr attr;
	int error = shadow->record->token ? shadow_describe(shadow, &attr)
					  : describe_by_path(shadow, &attr);

	if (error || !status)
		return error ?: -EFAULT;
	*(struct stat *)status = stat_on(shadow->volume, &attr);
	return 0;
}

int unmounted_fstat(int fd, struct stat *status)
{
	return (int)shadow_act(fd, true, stat_shadow, status);
}

struct seeking {
	off_t offset;
	int whence;
};

static off_t find_data_or_hole(struct shadow *shadow, const struct seeking *seeking)
{
	struct reply reply = {0};
	struct request request = {
		.op = OP_SEEK,
		.flags = seeking->whence == SEEK_HOLE ? SEEK_FOR_HOLE : 0,
		.offset = (uint64_t)seeking->offset,
	};

	if (seeking->offset < 0)
		return -ENXIO;

	int error = shadow_ask(shadow, &request, &reply);

	if (error)
		return error;
	shadow->record->offset = reply.offset;
	return (off_t)reply.offset;
}

static ssize_t seek(struct shadow *shadow, void *context)
{
	const struct seeking *seeking = context;
	_Atomic uint64_t *own = &shadow->record->offset;
	struct attr attr = {0};
	uint64_t old = *own;
	off_t new;

	if (seeking->whence == SEEK_DATA || seeking->whence == SEEK_HOLE)
		return find_data_or_hole(shadow, seeking);
	if (seeking->whence < SEEK_SET || seeking->whence > SEEK_END)
		return -EINVAL;

	int error = seeking->whence == SEEK_END ? shadow_describe(shadow, &attr) : 0;

	if (error)
		return error;
	do {
		off_t from = (off_t)(seeking->whence == SEEK_CUR ? old : attr.size);

		if (__builtin_add_overflow(from, seeking->offset, &new) || new < 0)
			return -EINVAL;
	} while (!atomic_compare_exchange_weak(own, &old, (uint64_t) new));
	return new;
}

off_t unmounted_seek(int fd, off_t offset, int whence)
{
	return shadow_act(fd, false, seek, &(struct seeking){offset, whence});
}

static ssize_t sync_open(struct shadow *shadow, void *data_only)
{
	shadow_post_usage(shadow);
	shadow_report_loan(shadow);
	return shadow_sync(shadow, *(bool *)data_only ? FSYNC_DATA_ONLY : 0);
}

int unmounted_sync(int fd, bool data_only)
{
	return (int)shadow_act(fd, false, sync_open, &data_only);
}

static bool may_write(const struct shadow *shadow)
{
	return (shadow->record->flags & O_ACCMODE) != O_RDONLY;
}

static ssize_t change(struct shadow *shadow, void *context)
{
	struct request *request = context;

	if ((off_t)(request->offset | request->length) < 0 ||
	    (request->op == OP_FALLOCATE && !request->length))
		return -EINVAL;
	if (!may_write(shadow))
		return request->op == OP_TRUNCATE ? -EINVAL : -EBADF;
	if (request->flags & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		return -EOPNOTSUPP;
	if (request->offset + request->length > INT64_MAX)
		return -EFBIG;
	shadow->record->is_dirty = true;
	return shadow_ask(shadow, request, NULL);
}

int unmounted_resize(int fd, off_t length)
{
	return (int)shadow_act(fd, false, change,
			       &(struct request){.op = OP_TRUNCATE, .length = (uint64_t)length});
}

int unmounted_allocate(int fd, int mode, off_t offset, off_t length)
{
	struct request request = {
		.op = OP_FALLOCATE,
		.flags = (uint32_t)mode,
		.offset = (uint64_t)offset,
		.length = (uint64_t)length,
	};

	return (int)shadow_act(fd, false, change, &request);
}

struct copying {
	int to;
	struct request request;
};

static ssize_t copy(struct shadow *from, void *context)
{
	struct copying *copying = context;
	struct reply reply = {0};
	AUTO_SHADOW(to);

	if (shadow_find(from->visit, copying->to, &to) || to.volume != from->volume ||
	    to.record->lost_lock || from->record->lost_lock)
		return TO_KERNEL;
	shadow_follow(from);
	shadow_follow(&to);
	copying->request.token = shadow_token(from);
	copying->request.site = shadow_site(from);
	copying->request.other_token = shadow_token(&to);
	if (copying->request.site != shadow_site(&to))
		return TO_KERNEL;
	to.record->is_dirty = true;

	int error = visit_ask(from->visit, from->volume, &copying->request, &reply);

	if (!error)
		unsynced_note(&to.record->unsynced, reply.site);
	if (!error && reply.count)
		shadow_count_copy(from, &to, reply.count);

	/* Reading and writing will open them again. */
	return error == -ENOTOKEN ? TO_KERNEL : error ?: (ssize_t)reply.count;
}

ssize_t unmounted_copy(int from, off_t from_offset, int to, off_t to_offset, size_t length)
{
	struct copying copying = {
		.to = to,
		.request = {.op = OP_COPY,
			    .offset = (uint64_t)from_offset,
			    .other_offset = (uint64_t)to_offset,
			    .length = min(length, 1024 * MIB)},
	};

	return shadow_act(from, false, copy, &copying);
}

/* No record is longer than its entry on the wire, so each can take its entry's place. */
static ssize_t to_records(struct shadow *shadow, char *records, size_t size)
{
	struct wire wire = wire_over(records, size);
	size_t used = 0;

	while (wire_left(&wire)) {
		struct entry entry;

		if (entry_get(&wire, &entry) || strlen(entry.name) > NAME_MAX)
			return -EIO;

		size_t name_size = strlen(entry.name) + 1;
		struct dirent64 head = {
			.d_ino = entry.attr.id.ino,
			.d_off = (off_t)entry.cookie,
			.d_reclen = (offsetof(struct dirent64, d_name) + name_size + 7) & ~7UL,
			.d_type = IFTODT(entry.type),
		};

		memmove(records + used + offsetof(struct dirent64, d_name), entry.name, name_size);
		memcpy(records + used, &head, offsetof(struct dirent64, d_name));
		used += head.d_reclen;
		shadow->record->offset = entry.cookie;
	}
	return (ssize_t)used;
}

static ssize_t list(struct shadow *shadow, void *context)
{
	const struct iovec *buffer = context;
	struct reply reply = {.data = buffer->iov_base};
	struct request request = {
		.op = OP_READDIR,
		.offset = shadow->record->offset,
		.length = min(buffer->iov_len, LISTING_BATCH),
	};

	if (!S_ISDIR(shadow->record->type))
		return -ENOTDIR;
	tally(TALLY_METADATA_OPS, 1);
	return shadow_ask(shadow, &request, &reply)
		       ?: to_records(shadow, buffer->iov_base, reply.data_length);
}

ssize_t unmounted_list(int fd, void *records, size_t room)
{
	return shadow_act(fd, false, list, &(struct iovec){records, room});
}
