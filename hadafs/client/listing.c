/* Listing a directory. Its handle is an open file's, under a type of its own. */
#include "hadafs/client/file.h"

struct listing {
	struct wire unread;
	struct dirent entry;
	char batch[64 * KIB];
};

static int start_listing(struct hadafs_file *file)
{
	file->listing = malloc(sizeof(*file->listing));
	if (!file->listing) {
		file_close(file);
		return -ENOMEM;
	}
	file->listing->unread = wire_over(file->listing->batch, 0);
	return 0;
}

struct hadafs_dir *hadafs_opendir(struct hadafs *fs, const char *path)
{
	struct hadafs_file *file = NULL;
	int error = file_open(fs, path, O_RDONLY | O_DIRECTORY, 0, &file) ?: start_listing(file);

	return outcome(error) ? NULL : (struct hadafs_dir *)file;
}

static int fetch_batch(struct hadafs_file *file)
{
	struct listing *listing = file->listing;
	struct reply reply = {.data = listing->batch};
	struct request request = {
		.op = OP_READDIR, .offset = file->offset, .length = sizeof(listing->batch)};
	int error = file_ask(file, &request, &reply);

	listing->unread = wire_over(listing->batch, error ? 0 : reply.data_length);
	return error;
}

/* Returns 1 for an entry, and 0 at the end. */
static int next_entry(struct hadafs_file *file)
{
	struct listing *listing = file->listing;
	struct entry entry;
	int error = wire_left(&listing->unread) ? 0 : fetch_batch(file);

	if (error || !wire_left(&listing->unread))
		return error;
	if (entry_get(&listing->unread, &entry) || strlen(entry.name) > NAME_MAX)
		return -EIO;
	file->offset = entry.cookie;
	listing->entry = (struct dirent){
		.d_ino = entry.attr.id.ino,
		.d_off = (off_t)entry.cookie,
		.d_reclen = sizeof(struct dirent),
		.d_type = IFTODT(entry.type),
	};
	stpcpy(listing->entry.d_name, entry.name);
	return 1;
}

struct dirent *hadafs_readdir(struct hadafs_dir *dir)
{
	struct hadafs_file *file = (struct hadafs_file *)dir;
	int earlier_errno = errno;

	LOCKED(&file->position);
	int found = next_entry(file);

	errno = earlier_errno;
	return outcome(found) > 0 ? &file->listing->entry : NULL;
}

int hadafs_closedir(struct hadafs_dir *dir)
{
	return outcome(file_close((struct hadafs_file *)dir));
}
