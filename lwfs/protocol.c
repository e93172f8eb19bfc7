#include "lwfs/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/falloc.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "core/codec.h"
#include "lwfs/upkeep.h"

/* The fields of a request, in their order on the wire, and what else is true of an operation. */
enum {
	FILE_REF = 1 << 0,
	NAME = 1 << 1,
	XATTR_NAME = 1 << 2,
	OTHER_FILE = 1 << 3,
	TARGET = 1 << 4,
	TOKEN = 1 << 5,
	OFFSET = 1 << 6,
	LENGTH = 1 << 7,
	OTHER_TOKEN = 1 << 8,
	POSITION = 1 << 9,
	NEW_FILE = 1 << 10,
	NEW_ATTR = 1 << 11,
	LOCK = 1 << 12,
	EPOCH = 1 << 13,
	DATA = 1 << 14,
	ONCE_ONLY = 1 << 15,
};

/* The same for a reply. */
enum {
	GIVES_ATTR = 1 << 0,
	GIVES_DIRECTORY = 1 << 1,
	GIVES_DISPLACED = 1 << 2,
	GIVES_TOKEN = 1 << 3,
	GIVES_COUNT = 1 << 4,
	GIVES_OFFSET = 1 << 5,
	GIVES_LOCK = 1 << 6,
	GIVES_STATS = 1 << 7,
	GIVES_DATA = 1 << 8,
	GIVES_ENTRY = GIVES_ATTR | GIVES_DIRECTORY,
};

#define OPEN_FLAGS (2 * OPEN_AGAIN - 1)
#define SET_FLAGS (2 * SET_MTIME_NOW - 1)
#define RENAME_FLAGS (RENAME_NOREPLACE | RENAME_EXCHANGE | RENAME_WHITEOUT)
#define FALLOCATE_FLAGS (FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)

static const struct shape {
	unsigned request;
	unsigned reply;
	uint32_t flags; /* the ones that it knows */
} shapes[OP_LIMIT] = {
	[OP_LOOKUP] = {FILE_REF | NAME, GIVES_ATTR, LOOKUP_GLANCE},
	[OP_GETATTR] = {FILE_REF, GIVES_ATTR, 0},
	[OP_SETATTR] = {FILE_REF | NEW_ATTR, GIVES_ATTR, SET_FLAGS},
	[OP_READLINK] = {FILE_REF | LENGTH, GIVES_DATA, 0},
	[OP_MAKE] = {FILE_REF | NAME | TARGET | NEW_FILE | ONCE_ONLY, GIVES_ENTRY, 0},
	[OP_LINK] = {FILE_REF | OTHER_FILE | ONCE_ONLY, GIVES_ENTRY, 0},
	[OP_UNLINK] = {FILE_REF | NAME | ONCE_ONLY, GIVES_ENTRY, 0},
	[OP_RMDIR] = {FILE_REF | NAME | ONCE_ONLY, GIVES_ENTRY, 0},
	[OP_RENAME] = {FILE_REF | NAME | OTHER_FILE | ONCE_ONLY, GIVES_ENTRY | GIVES_DISPLACED,
		       RENAME_FLAGS},
	[OP_STATFS] = {FILE_REF, GIVES_STATS, 0},
	[OP_GETXATTR] = {FILE_REF | XATTR_NAME | LENGTH, GIVES_COUNT | GIVES_DATA, 0},
	[OP_SETXATTR] = {FILE_REF | XATTR_NAME | DATA, 0, XATTR_CREATE | XATTR_REPLACE},
	[OP_LISTXATTR] = {FILE_REF | LENGTH, GIVES_COUNT | GIVES_DATA, 0},
	[OP_REMOVEXATTR] = {FILE_REF | XATTR_NAME | ONCE_ONLY, 0, 0},
	[OP_KEEP] = {TOKEN, 0, KEEP_BRIEFLY | KEEP_NO_LONGER},
	[OP_OPEN] = {FILE_REF, GIVES_ATTR | GIVES_TOKEN, OPEN_FLAGS},
	[OP_CREATE] = {FILE_REF | NAME | NEW_FILE, GIVES_ENTRY | GIVES_TOKEN, OPEN_FLAGS},
	[OP_CLOSE] = {TOKEN, 0, CLOSE_TO_MOVE | CLOSE_SYNCED},
	[OP_READ] = {TOKEN | OFFSET | LENGTH, GIVES_DATA, 0},
	[OP_WRITE] = {TOKEN | OFFSET | EPOCH | DATA, GIVES_COUNT, 0},
	[OP_WRITE_STAGED] = {TOKEN | OFFSET | POSITION | DATA, GIVES_OFFSET, 0},
	[OP_APPEND] = {TOKEN | EPOCH | DATA | ONCE_ONLY, GIVES_COUNT | GIVES_OFFSET, 0},
	[OP_FLUSH] = {TOKEN, 0, 0},
	[OP_FSYNC] = {TOKEN, 0, FSYNC_DATA_ONLY},
	[OP_READDIR] = {TOKEN | OFFSET | LENGTH, GIVES_DATA, READDIR_ATTRS},
	[OP_FSTAT] = {TOKEN, GIVES_ATTR, FSTAT_UPKEEP},
	[OP_TRUNCATE] = {TOKEN | LENGTH, GIVES_ATTR, 0},
	[OP_FALLOCATE] = {TOKEN | OFFSET | LENGTH, 0, FALLOCATE_FLAGS},
	[OP_SEEK] = {TOKEN | OFFSET, GIVES_OFFSET, SEEK_FOR_HOLE},
	[OP_COPY] = {TOKEN | OFFSET | LENGTH | OTHER_TOKEN, GIVES_COUNT, 0},
	[OP_LOCK] = {TOKEN | LOCK, 0, 0},
	[OP_TEST_LOCK] = {TOKEN | LOCK, GIVES_LOCK, 0},
	[OP_FLOCK] = {TOKEN | LOCK, 0, 0},
	[OP_FENCE] = {TOKEN | EPOCH, 0, 0},
	[OP_ASK] = {XATTR_NAME | OFFSET | LENGTH | POSITION | EPOCH | DATA, GIVES_DATA, UINT8_MAX},
	[OP_CHANGE] = {EPOCH | DATA | ONCE_ONLY, 0, CHANGE_DURABLY},
	[OP_MARK] = {TOKEN, 0, MARK_CLEARS_SET_ID | MARK_UNWATCHED | MARK_MOVING},
	[OP_WATCH] = {LENGTH | DATA, GIVES_DATA, 0},
	[OP_BORROW] = {TOKEN | OFFSET | LENGTH | POSITION | EPOCH, GIVES_COUNT | GIVES_OFFSET,
		       BORROW_DESCRIPTOR | BORROW_RETURN | BORROW_QUOTA},
	[OP_MANAGE] = {LENGTH | DATA, GIVES_DATA, UINT8_MAX},
	[OP_START] = {DATA, GIVES_TOKEN, UINT8_MAX},
	[OP_NEXT] = {TOKEN | OFFSET | LENGTH, GIVES_DATA, 0},
	[OP_MOVE] = {OFFSET | LENGTH | POSITION | DATA, GIVES_DATA, UINT8_MAX},
	[OP_SHUN] = {OFFSET | LENGTH | EPOCH, 0, 0},
	[OP_DRAIN] = {OFFSET, 0, DRAIN_ENDS},
	[OP_PEER] = {LENGTH | DATA, GIVES_DATA, 0},
	[OP_CONFER] = {LENGTH | DATA, GIVES_DATA, 0},
	[OP_PLACEMENT] = {LENGTH, GIVES_DATA, 0},
	[OP_RULES] = {LENGTH | DATA, GIVES_DATA, 0},
	[OP_PROBE] = {LENGTH, GIVES_DATA, 0},
};

bool op_takes_token(enum op op)
{
	return shapes[op].request & TOKEN;
}

bool op_returns_data(enum op op)
{
	return shapes[op].reply & GIVES_DATA;
}

bool request_is_repeatable(const struct request *request)
{
	if (request->op == OP_CREATE)
		return !(request->flags & OPEN_EXCLUSIVE);
	if (request->op == OP_SETXATTR)
		return !(request->flags & XATTR_CREATE);
	return !(shapes[request->op].request & ONCE_ONLY);
}

/* The values of O_* differ between architectures. O_SYNC includes the bit of O_DSYNC. */
static const struct {
	uint32_t wire;
	int posix;
} open_flag_names[] = {
	{OPEN_APPEND, O_APPEND},       {OPEN_TRUNCATE, O_TRUNC}, {OPEN_EXCLUSIVE, O_EXCL},
	{OPEN_DIRECTORY, O_DIRECTORY}, {OPEN_SYNC, O_SYNC},	 {OPEN_DATA_SYNC, O_DSYNC},
	{OPEN_NO_ATIME, O_NOATIME},
};

uint32_t open_flags_from_posix(int flags)
{
	int access = flags & O_ACCMODE;
	uint32_t result = (access != O_WRONLY ? OPEN_READ : 0) | (access ? OPEN_WRITE : 0);

	for (size_t i = 0; i < ARRAY_SIZE(open_flag_names); i++)
		if ((flags & open_flag_names[i].posix) == open_flag_names[i].posix)
			result |= open_flag_names[i].wire;
	return result;
}

int open_flags_to_posix(uint32_t flags)
{
	int result = !(flags & OPEN_WRITE) ? O_RDONLY : flags & OPEN_READ ? O_RDWR : O_WRONLY;

	for (size_t i = 0; i < ARRAY_SIZE(open_flag_names); i++)
		if (flags & open_flag_names[i].wire)
			result |= open_flag_names[i].posix;
	return result;
}

static void code_ref(struct codec codec, struct file_ref *ref)
{
	code64(codec, &ref->id.ino);
	code64(codec, &ref->id.stamp);
	code_string(codec, &ref->path);
}

static void code_settable(struct codec codec, struct attr *attr)
{
	code32(codec, &attr->uid);
	code32(codec, &attr->gid);
	code64(codec, &attr->size);
	code_time(codec, &attr->atime);
	code_time(codec, &attr->mtime);
}

static void code_attr(struct codec codec, struct attr *attr)
{
	code64(codec, &attr->id.ino);
	code32(codec, &attr->mode);
	if (!attr->mode)
		return;
	code_settable(codec, attr);
	code_time(codec, &attr->ctime);
	code64(codec, &attr->id.stamp);
	code32(codec, &attr->nlink);
	code32(codec, &attr->flags);
	code64(codec, &attr->rdev);
	code64(codec, &attr->blocks);
}

static void code_lock(struct codec codec, struct lock *lock)
{
	code64(codec, &lock->owner);
	code64(codec, &lock->first);
	code64(codec, &lock->last);
	code32(codec, &lock->type);
}

static void code_request(struct codec codec, struct request *request)
{
	unsigned fields = shapes[request->op].request;

	code32(codec, &request->flags);
	if (fields & FILE_REF)
		code_ref(codec, &request->file);
	if (fields & (NAME | XATTR_NAME))
		code_string(codec, &request->name);
	if (fields & OTHER_FILE) {
		code_ref(codec, &request->other_file);
		code_string(codec, &request->other_name);
	}
	if (fields & TARGET)
		code_string(codec, &request->target);
	if (fields & TOKEN)
		code64(codec, &request->token);
	if (fields & OFFSET)
		code64(codec, &request->offset);
	if (fields & LENGTH)
		code64(codec, &request->length);
	if (fields & OTHER_TOKEN) {
		code64(codec, &request->other_token);
		code64(codec, &request->other_offset);
	}
	if (fields & POSITION) {
		code64(codec, &request->position);
		code64(codec, &request->floor);
	}
	if (fields & (NEW_FILE | NEW_ATTR))
		code32(codec, &request->attr.mode);
	if (fields & NEW_FILE) {
		code32(codec, &request->umask);
		code64(codec, &request->attr.rdev);
	}
	if (fields & NEW_ATTR)
		code_settable(codec, &request->attr);
	if (fields & LOCK)
		code_lock(codec, &request->lock);
	if (fields & EPOCH)
		code64(codec, &request->epoch);
}

static void code_reply(struct codec codec, enum op op, struct reply *reply)
{
	unsigned fields = shapes[op].reply;

	if (fields & GIVES_ATTR)
		code_attr(codec, &reply->attr);
	if (fields & GIVES_DIRECTORY)
		code_attr(codec, &reply->directory);
	if (fields & GIVES_DISPLACED)
		code_attr(codec, &reply->displaced);
	if (fields & GIVES_TOKEN) {
		code64(codec, &reply->token);
		code32(codec, &reply->flags);
	}
	if (fields & GIVES_COUNT)
		code64(codec, &reply->count);
	if (fields & GIVES_OFFSET)
		code64(codec, &reply->offset);
	if (fields & GIVES_LOCK)
		code_lock(codec, &reply->lock);
	if (fields & GIVES_STATS) {
		code64(codec, &reply->stats.block_size);
		code64(codec, &reply->stats.blocks);
		code64(codec, &reply->stats.blocks_free);
		code64(codec, &reply->stats.blocks_available);
		code64(codec, &reply->stats.files);
		code64(codec, &reply->stats.files_free);
		code64(codec, &reply->stats.name_max);
	}
}

static void code_entry(struct codec codec, struct entry *entry)
{
	code64(codec, &entry->cookie);
	code32(codec, &entry->type);
	code_string(codec, &entry->name);
	code_attr(codec, &entry->attr);
}

static bool is_too_long(const char *path)
{
	return path && strlen(path) >= PATH_MAX;
}

/* A server hangs up on a request that it can't take, and a client would then send it for ever. */
static int vet_own_request(const struct frame *frame)
{
	struct request sent = {0};

	if (request_decode(frame, &sent) == 0)
		return 0;
	if (is_too_long(sent.file.path) || is_too_long(sent.name) ||
	    is_too_long(sent.other_file.path) || is_too_long(sent.other_name))
		return -ENAMETOOLONG;
	return -EINVAL;
}

int request_encode(const struct request *request, void *body, size_t room, struct frame *frame)
{
	struct wire wire = wire_over(body, room);

	code_request((struct codec){&wire, false}, (struct request *)request);
	*frame = (struct frame){
		.type = (uint16_t)request->op,
		.body = body,
		.body_length = (uint32_t)wire_used(&wire),
		.bulk = request->data,
		.bulk_length = request->data_length,
		.reply_room = request->op == OP_READ ? (uint32_t)request->length : 0,
	};
	return wire.failed ? -ENAMETOOLONG : vet_own_request(frame);
}

/* One or more names with single slashes between, none of them "." or "..". */
static bool leads_down(const char *path)
{
	if (!path || is_too_long(path))
		return false;
	for (;;) {
		size_t length = strcspn(path, "/");

		if (length <= 2 && strspn(path, ".") == length)
			return false;
		if (!path[length])
			return true;
		path += length + 1;
	}
}

static bool ref_is_sound(const struct file_ref *ref)
{
	return !ref->path || !ref->path[0] || leads_down(ref->path);
}

static bool names_are_sound(const struct request *request, unsigned fields)
{
	if (!ref_is_sound(&request->file) || !ref_is_sound(&request->other_file))
		return false;
	if ((fields & NAME) && !leads_down(request->name))
		return false;
	if ((fields & OTHER_FILE) && !leads_down(request->other_name))
		return false;
	if ((fields & XATTR_NAME) && !request->name)
		return false;
	return !(fields & TARGET) || S_ISLNK(request->attr.mode) == (request->target != NULL);
}

static bool lock_is_sound(const struct lock *lock)
{
	return lock->type <= LOCK_TYPE_EXCLUSIVE && lock->first <= lock->last &&
	       lock->last <= LOCK_END;
}

static bool numbers_are_sound(const struct request *request)
{
	/* A directory's cookies are the back end's own, and may use all 64 bits. */
	uint64_t offset = request->op == OP_READDIR ? 0 : request->offset;

	if ((offset | request->other_offset | request->length | request->position | request->floor |
	     request->attr.size) > (uint64_t)INT64_MAX)
		return false;
	if (request->data_length > IO_MAX ||
	    (op_returns_data(request->op) && request->length > IO_MAX))
		return false;
	return lock_is_sound(&request->lock) && request->umask <= 0777 &&
	       request->attr.mode <= (S_IFMT | 07777);
}

bool op_is_known(unsigned op)
{
	return op < OP_LIMIT && shapes[op].request;
}

int request_decode(const struct frame *frame, struct request *request)
{
	struct wire wire = wire_over(frame->body, frame->body_length);

	if (!op_is_known(frame->type) || (frame->flags & ~FRAME_NO_REPLY) || frame->status)
		return -EPROTO;
	*request = (struct request){.op = frame->type, .data_length = frame->bulk_length};
	code_request((struct codec){&wire, true}, request);

	const struct shape *shape = &shapes[request->op];

	if (!wire_finished(&wire) || (request->flags & ~shape->flags) ||
	    (frame->bulk_length && !(shape->request & DATA)) ||
	    !names_are_sound(request, shape->request) || !numbers_are_sound(request))
		return -EPROTO;
	return 0;
}

size_t reply_encode(enum op op, const struct reply *reply, uint8_t body[REPLY_BODY_MAX])
{
	struct wire wire = wire_over(body, REPLY_BODY_MAX);

	code_reply((struct codec){&wire, false}, op, (struct reply *)reply);
	return wire_used(&wire);
}

int reply_decode(const struct frame *frame, struct reply *reply)
{
	struct wire wire = wire_over(frame->body, frame->body_length);

	if (!op_is_known(frame->type) || frame->status > STATUS_MAX)
		return -EPROTO;
	*reply = (struct reply){.data = reply->data,
				.data_length = frame->bulk_length,
				.descriptor = reply->descriptor};
	if (!frame->status)
		code_reply((struct codec){&wire, true}, frame->type, reply);
	if (frame->bulk_length && (frame->status || !op_returns_data(frame->type)))
		return -EPROTO;
	return wire_finished(&wire) && lock_is_sound(&reply->lock) ? 0 : -EPROTO;
}

void entry_put(struct wire *wire, const struct entry *entry)
{
	code_entry((struct codec){wire, false}, (struct entry *)entry);
}

int entry_get(struct wire *wire, struct entry *entry)
{
	*entry = (struct entry){0};
	code_entry((struct codec){wire, true}, entry);
	if (wire->failed || !entry->name || !entry->name[0] || strchr(entry->name, '/'))
		return -EPROTO;
	return 0;
}
