#include "hadafs/server/mover/likeness.h"

#include <inttypes.h>
#include <linux/limits.h>

#include "core/random.h"

#define TEMPORARY_START ".hadash-"
#define TEMPORARY_END ".part"
#define TEMPORARY_DIGITS 32

struct xattr {
	const char *name;
	uint32_t size;
	const void *value;
};

static void code_xattr(struct codec codec, struct xattr *xattr)
{
	code_string(codec, &xattr->name);
	code32(codec, &xattr->size);
	if (codec.reading)
		xattr->value = wire_take(codec.wire, xattr->size);
	else
		wire_put(codec.wire, xattr->value, xattr->size);
}

static bool xattr_next(struct wire *all, struct xattr *xattr)
{
	code_xattr((struct codec){all, true}, xattr);
	return !all->failed;
}

static bool is_users(const char *name)
{
	return strncmp(name, "user.", 5) == 0;
}

static bool is_copied(const struct sides *sides, const char *name)
{
	return is_users(name) || (strncmp(name, "trusted.", 8) == 0 && !sides->to.user.uid);
}

int xattrs_read(struct side *side, struct file_ref file, struct buffer *xattrs)
{
	/* A kernel sets aside as much as is asked for, and most files have none. */
	struct request request = {OP_LISTXATTR, .file = file};
	struct reply reply;
	AUTO_BUFFER(names);
	int error = side_call(side, request, &reply);

	if (error || !reply.count)
		return error == -EOPNOTSUPP ? 0 : error;
	request.length = side->is_hadafs ? IO_MAX : XATTR_LIST_MAX;
	error = side_call(side, request, &reply);
	buffer_add(&names, side->buffer, error ? 0 : reply.data_length);
	request.op = OP_GETXATTR;
	request.length = XATTR_SIZE_MAX;
	for (size_t at = 0; !error && at < names.size; at += strlen(request.name) + 1) {
		request.name = (char *)names.data + at;
		if (!is_copied(side->pair, request.name))
			continue;
		error = side_call(side, request, &reply);

		struct xattr xattr = {request.name, reply.data_length, side->buffer};

		BUFFER_CODE(xattrs, 8 + strlen(xattr.name) + xattr.size, code_xattr, &xattr);
	}
	return error;
}

static bool has(const struct buffer *xattrs, const struct xattr *wanted, bool with_its_value)
{
	struct wire all = buffer_wire(xattrs);

	for (struct xattr each; xattr_next(&all, &each);)
		if (strcmp(each.name, wanted->name) == 0)
			return !with_its_value ||
			       (each.size == wanted->size &&
				memcmp(each.value, wanted->value, each.size) == 0);
	return false;
}

/* With no side, gives -EAGAIN for the first change. File systems keep their own in `trusted.`. */
static int align(struct side *side, struct request request, const struct buffer *wanted,
		 const struct buffer *present)
{
	struct wire all = buffer_wire(present);
	struct xattr each;
	int error = 0;

	request.op = OP_REMOVEXATTR;
	while (!error && xattr_next(&all, &each)) {
		request.name = each.name;
		if (is_users(each.name) && !has(wanted, &each, false))
			error = side ? side_call(side, request, NULL) : -EAGAIN;
	}
	request.op = OP_SETXATTR;
	for (all = buffer_wire(wanted); !error && xattr_next(&all, &each);) {
		request.name = each.name;
		request.data = each.value;
		request.data_length = each.size;
		if (!has(present, &each, true))
			error = side ? side_call(side, request, NULL) : -EAGAIN;
	}
	return error;
}

bool xattrs_differ(const struct buffer *wanted, const struct buffer *present)
{
	return align(NULL, (struct request){0}, wanted, present);
}

int xattrs_write(struct side *side, struct file_ref file, const struct buffer *wanted,
		 const struct buffer *present)
{
	return align(side, (struct request){.file = file}, wanted, present);
}

static bool may_give_to_group(const struct credential *user, gid_t gid)
{
	for (uint32_t i = 0; i < user->group_count; i++)
		if (user->groups[i] == gid)
			return true;
	return !user->uid || user->gid == gid;
}

uint32_t attr_differences(const struct side *side, const struct attr *wanted,
			  const struct attr *present)
{
	uint32_t flags = time_equal(wanted->mtime, present->mtime) ? 0 : SET_MTIME;

	if (wanted->uid != present->uid && !side->user.uid)
		flags |= SET_UID;
	if (wanted->gid != present->gid && may_give_to_group(&side->user, wanted->gid))
		flags |= SET_GID;

	/* A new owner clears the set-id bits. */
	if (!S_ISLNK(wanted->mode) && (wanted->mode != present->mode || (flags & ~SET_MTIME)))
		flags |= SET_MODE;
	return flags;
}

int attr_write(struct side *side, struct file_ref file, const struct attr *wanted, uint32_t flags)
{
	struct request request = {OP_SETATTR, flags, .file = file, .attr = *wanted};

	return flags ? side_call(side, request, NULL) : 0;
}

struct temporary temporary_for(struct side *side, uint64_t run, struct file_ref directory,
			       const char *name)
{
	static __thread uint64_t serial;
	const struct group *group = side->mover->group;
	struct temporary temporary;

	serial = serial ?: random_id();
	do
		snprintf(temporary.text, sizeof(temporary.text),
			 TEMPORARY_START "%016" PRIx64 "%016" PRIx64 TEMPORARY_END, run, serial++);
	while (side->is_hadafs &&
	       keeper_of(group, (struct name){directory.id.ino, temporary.text}) !=
		       keeper_of(group, (struct name){directory.id.ino, name}));
	return temporary;
}

uint64_t temporary_run(const char *name)
{
	char run[TEMPORARY_DIGITS / 2 + 1] = "";

	if (strncmp(name, TEMPORARY_START, strlen(TEMPORARY_START)) != 0)
		return 0;
	name += strlen(TEMPORARY_START);
	if (strspn(name, "0123456789abcdef") != TEMPORARY_DIGITS ||
	    strcmp(name + TEMPORARY_DIGITS, TEMPORARY_END) != 0)
		return 0;
	memcpy(run, name, sizeof(run) - 1);
	return strtoull(run, NULL, 16);
}

int temporary_publish(struct side *side, struct file_ref directory, const char *temporary,
		      const char *name)
{
	struct request request = {OP_RENAME, .file = directory, .name = temporary,
				  .other_file = directory, .other_name = name};
	int error = side_call(side, request, NULL);

	if (error != -EISDIR)
		return error;
	return side_remove(side, directory, name, S_IFDIR) ?: side_call(side, request, NULL);
}
