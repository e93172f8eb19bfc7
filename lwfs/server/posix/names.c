/* Operations on the entries of a directory. */
#include <dirent.h>
#include <stdio.h>

#include "lwfs/server/posix/internal.h"

int place_find(const struct file *start, const char *name, struct place *place)
{
	const char *slash = strrchr(name, '/');
	char leading[PATH_MAX];

	*place = (struct place){.directory = start->fd, .owned = -1, .name = name};
	if (!slash)
		return 0;
	/* With "/." behind it, a symbolic link there gives ELOOP as it does earlier in the path. */
	snprintf(leading, sizeof(leading), "%.*s/.", (int)(slash - name), name);
	place->name = slash + 1;
	place->directory = place->owned = open_beneath(start->fd, leading, O_DIRECTORY);
	return min(place->owned, 0);
}

void report_directory(struct task *task, const struct place *place)
{
	if (place->directory == task->file->fd)
		file_describe(task->file, place->directory, &task->reply->directory);
	else
		files_describe(task->files, place->directory, "", &task->reply->directory);
}

int look_up(struct files *files, int directory, const char *name, struct attr *attr,
	    struct file **file)
{
	AUTO_CLOSE int fd = files_find(files, directory, name, attr);

	return fd < 0 || !file ? min(fd, 0) : files_remember(files, take_fd(&fd), attr, file);
}

int posix_lookup(struct task *task)
{
	AUTO_PUT struct file *file = NULL;
	const char *name = task->request->name;
	bool glance = task->request->flags & LOOKUP_GLANCE;

	/* With no directory on the way, there is no link to avoid. */
	if (glance && !strchr(name, '/'))
		return files_glance(task->files, task->file->fd, name, &task->reply->attr);
	return look_up(task->files, task->file->fd, name, &task->reply->attr,
		       glance ? NULL : &file);
}

/* The change is made, so the reply is a success even if someone has already undone it. */
static int report_entry(struct task *task, const struct place *place)
{
	AUTO_PUT struct file *file = NULL;

	if (look_up(task->files, place->directory, place->name, &task->reply->attr, &file))
		task->reply->attr.mode = 0;
	report_directory(task, place);
	return 0;
}

int posix_make(struct task *task)
{
	const struct request *request = task->request;
	uint32_t mode = request->attr.mode;
	AUTO_PLACE(place);
	int error = place_find(task->file, request->name, &place);

	if (error)
		return error;
	use_umask(request->umask);
	if (S_ISDIR(mode))
		error = outcome(mkdirat(place.directory, place.name, mode & 07777));
	else if (S_ISLNK(mode))
		error = outcome(symlinkat(request->target, place.directory, place.name));
	else
		error = outcome(mknodat(place.directory, place.name, mode, request->attr.rdev));
	return error ? error : report_entry(task, &place);
}

static int find_other_place(struct task *task, struct file **directory, struct place *place)
{
	int error = files_resolve(task->files, &task->request->other_file, directory);

	return error ? error : place_find(*directory, task->request->other_name, place);
}

int posix_link(struct task *task)
{
	AUTO_PUT struct file *directory = NULL;
	AUTO_PLACE(place);
	int error = find_other_place(task, &directory, &place);

	if (!error)
		error = outcome(linkat(AT_FDCWD, fd_path(task->file->fd).text, place.directory,
				       place.name, AT_SYMLINK_FOLLOW));
	if (error)
		return error;
	file_describe(task->file, task->file->fd, &task->reply->attr);
	report_directory(task, &place);
	return 0;
}

/* Describes the file that is about to lose the name at `place`, if there is one. */
static void note_victim(struct files *files, const struct place *place, struct attr *attr)
{
	if (files_describe(files, place->directory, place->name, attr) == 0 &&
	    (attr->nlink <= 1 || S_ISDIR(attr->mode) || !files->is_local))
		files_condemn(files, attr->id);
}

int posix_remove(struct task *task)
{
	int flags = task->request->op == OP_RMDIR ? AT_REMOVEDIR : 0;
	AUTO_PLACE(place);
	int error = place_find(task->file, task->request->name, &place);

	if (error)
		return error;
	note_victim(task->files, &place, &task->reply->attr);
	if (unlinkat(place.directory, place.name, flags) < 0)
		return -errno;
	report_directory(task, &place);
	return 0;
}

int posix_rename(struct task *task)
{
	struct reply *reply = task->reply;
	uint32_t flags = task->request->flags;
	AUTO_PUT struct file *directory = NULL;
	AUTO_PLACE(from);
	AUTO_PLACE(to);
	int error = place_find(task->file, task->request->name, &from);

	if (!error)
		error = find_other_place(task, &directory, &to);
	if (error)
		return error;
	files_describe(task->files, from.directory, from.name, &reply->attr);
	if (flags & RENAME_EXCHANGE)
		files_describe(task->files, to.directory, to.name, &reply->displaced);
	else if (!(flags & RENAME_NOREPLACE))
		note_victim(task->files, &to, &reply->displaced);
	if (renameat2(from.directory, from.name, to.directory, to.name, flags) < 0)
		return -errno;
	report_directory(task, &from);
	return 0;
}

static void describe_entry(struct task *task, struct entry *entry)
{
	AUTO_PUT struct file *file = NULL;
	struct attr attr;

	if (strcmp(entry->name, ".") == 0 || strcmp(entry->name, "..") == 0)
		return;

	/* A client walks into a directory with no LOOKUP of its own, and looks other files up. */
	int error = S_ISDIR(entry->type)
			    ? look_up(task->files, task->open->fd, entry->name, &attr, &file)
			    : files_describe(task->files, task->open->fd, entry->name, &attr);

	if (!error)
		entry->attr = attr;
}

int posix_readdir(struct task *task)
{
	struct payload *payload = task->call->payload;
	size_t room = min(task->request->length, PAYLOAD_MAX / 2);
	struct wire wire = wire_over(payload->memory, room);
	char *records = payload->memory + PAYLOAD_MAX / 2;
	ssize_t size;

	{
		LOCKED(&task->open->seeking);
		if (lseek(task->open->fd, (off_t)task->request->offset, SEEK_SET) == -1)
			return -errno;
		size = getdents64(task->open->fd, records, room);
	}
	if (size < 0)
		return -errno;
	payload_filled(payload, 0);
	for (ssize_t at = 0; at < size && !wire.failed;) {
		const struct dirent64 *record = (const struct dirent64 *)(records + at);
		struct entry entry = {
			.cookie = (uint64_t)record->d_off,
			.type = DTTOIF(record->d_type),
			.name = record->d_name,
			.attr.id.ino = record->d_ino,
		};

		if (task->request->flags & READDIR_ATTRS)
			describe_entry(task, &entry);
		entry_put(&wire, &entry);
		if (!wire.failed)
			payload_filled(payload, wire_used(&wire));
		at += record->d_reclen;
	}
	/* An empty reply would end the listing. */
	return size && !payload->length ? -EINVAL : 0;
}
