/* Directory streams. libc's read through the kernel, so a directory on a volume gets another. */
#include <dirent.h>
#include <stdalign.h>

#include "libio/wrap/data.h"
#include "libio/wrap/routes.h"

/* libc's streams start with their descriptor, which is never negative. */
#define OUR_MARK (-0x5b111)

struct listing {
	int mark;
	int fd;
	pthread_mutex_t mutex;
	long position;
	size_t used, size;
	alignas(struct dirent64) char records[32 * KIB];
	struct dirent64 slack; /* programs copy whole structs */
};

static struct listing *ours(DIR *stream)
{
	return has_volumes && stream && *(int *)stream == OUR_MARK ? (struct listing *)stream
								   : NULL;
}

static DIR *listing_new(int fd)
{
	struct listing *listing = malloc(sizeof(*listing));

	if (!listing)
		return NULL;
	memset(listing, 0, offsetof(struct listing, records));
	listing->mark = OUR_MARK;
	listing->fd = fd;
	pthread_mutex_init(&listing->mutex, NULL);
	return (DIR *)listing;
}

WRAPPER(DIR *, opendir, const char *path)
{
	ROUTE(route, AT_FDCWD, path);
	int fd = UNMOUNTED(unmounted_open(&route, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0));

	if (fd < 0)
		return fd == TO_KERNEL ? NEXT(opendir)(route.path) : fail_with(fd);

	DIR *stream = listing_new(fd);

	if (!stream)
		close(fd);
	return stream ?: fail_with(-ENOMEM);
}

WRAPPER(DIR *, fdopendir, int fd)
{
	struct stat status;
	int error = UNMOUNTED(unmounted_fstat(fd, &status));

	if (error == TO_KERNEL)
		return NEXT(fdopendir)(fd);
	if (error || !S_ISDIR(status.st_mode))
		return fail_with(error ?: -ENOTDIR);
	KERNEL(fcntl, fd, F_SETFD, FD_CLOEXEC);
	return listing_new(fd);
}

WRAPPER(int, closedir, DIR *stream)
{
	struct listing *listing = ours(stream);

	if (!listing) {
		/* The number may be a shadow's next, by a way that no wrapper sees. */
		if (has_volumes)
			descriptor_leave(dirfd(stream));
		return NEXT(closedir)(stream);
	}

	int fd = listing->fd;

	free(listing);
	return close(fd);
}

/* At the end `*entry` is NULL. The caller holds the mutex. */
static int next_entry(struct listing *listing, struct dirent64 **entry)
{
	*entry = NULL;
	if (listing->used == listing->size) {
		ssize_t size =
			unmounted_list(listing->fd, listing->records, sizeof(listing->records));

		/* POSIX takes a directory that was removed for an empty one. */
		if (size <= 0)
			return size == TO_KERNEL ? -EBADF : size == -ENOENT ? 0 : (int)size;
		listing->used = 0;
		listing->size = (size_t)size;
	}
	*entry = (struct dirent64 *)(listing->records + listing->used);
	listing->used += (*entry)->d_reclen;
	listing->position = (*entry)->d_off;
	return 0;
}

static void *read_entry(struct listing *listing)
{
	struct dirent64 *entry;

	LOCKED(&listing->mutex);
	int error = next_entry(listing, &entry);

	return error ? fail_with(error) : entry;
}

static int copy_entry(struct listing *listing, void *copy, void **result)
{
	struct dirent64 *entry;

	LOCKED(&listing->mutex);
	int error = next_entry(listing, &entry);

	*result = entry ? memcpy(copy, entry,
				 offsetof(struct dirent64, d_name) + strlen(entry->d_name) + 1)
			: NULL;
	return -error;
}

#define READERS(suffix)                                                                            \
	WRAPPER(struct dirent##suffix *, readdir##suffix, DIR *stream)                             \
	{                                                                                          \
		return ours(stream) ? read_entry(ours(stream)) : NEXT(readdir##suffix)(stream);    \
	}                                                                                          \
	WRAPPER(int, readdir##suffix##_r, DIR *stream, struct dirent##suffix *entry,               \
		struct dirent##suffix **result)                                                    \
	{                                                                                          \
		return ours(stream) ? copy_entry(ours(stream), entry, (void **)result)             \
				    : NEXT(readdir##suffix##_r)(stream, entry, result);            \
	}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
READERS()
READERS(64)

WRAPPER(int, dirfd, DIR *stream)
{
	return ours(stream) ? ours(stream)->fd : NEXT(dirfd)(stream);
}

WRAPPER(long, telldir, DIR *stream)
{
	return ours(stream) ? ours(stream)->position : NEXT(telldir)(stream);
}

static void move_to(struct listing *listing, long position)
{
	LOCKED(&listing->mutex);
	unmounted_seek(listing->fd, position, SEEK_SET);
	listing->position = position;
	listing->used = listing->size = 0;
}

WRAPPER(void, seekdir, DIR *stream, long position)
{
	if (ours(stream))
		move_to(ours(stream), position);
	else
		NEXT(seekdir)(stream, position);
}

WRAPPER(void, rewinddir, DIR *stream)
{
	if (ours(stream))
		move_to(ours(stream), 0);
	else
		NEXT(rewinddir)(stream);
}

ON_DESCRIPTOR(ssize_t, getdents64, (int fd, void *records, size_t room),
	      unmounted_list(fd, records, room), (fd, records, room))
