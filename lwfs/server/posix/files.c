#include "lwfs/server/posix/files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <utlist.h>

#include "core/ticket.h"
#include "lwfs/server/posix/posix.h"

/* Longer than the coarsest file times. */
#define SETTLING_TIME 2 /* seconds */

#define FIND_TRIES 4

/*
 * A descriptor keeps a deleted file's space in use, so one that may have been deleted by someone
 * else does not stay long. Nor does it go at once: an OPEN that raced with the deletion should find
 * the file that its LOOKUP found.
 */
static const uint64_t shelf_life[SHELVES] = {
	[SHELF_DELETED] = 250 * NS_PER_MS,
	[SHELF_FILES] = 5 * NS_PER_SECOND,
	[SHELF_DIRECTORIES] = UINT64_MAX,
};

struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

struct fd_path fd_name(int fd)
{
	struct fd_path name;

	snprintf(name.text, sizeof(name.text), "%d", fd);
	return name;
}

int files_reopen(const struct files *files, int fd, int flags)
{
	return openat(files->descriptors, fd_name(fd).text, flags | O_CLOEXEC);
}

int open_beneath(int fd, const char *path, int flags)
{
	struct open_how how = {
		.flags = (uint64_t)(flags | O_PATH | O_NOFOLLOW | O_CLOEXEC),
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
	};
	long opened = syscall(SYS_openat2, fd, path, &how, sizeof(how));

	return opened < 0 ? -errno : (int)opened;
}

static uint64_t stamp_of(const struct files *files, int fd, const char *name,
			 const struct statx *status, uint64_t ino)
{
	struct {
		uint64_t ino;
		uint64_t birth[2];
		struct file_handle handle;
		uint8_t room[MAX_HANDLE_SZ];
	} known = {.ino = ino, .handle.handle_bytes = MAX_HANDLE_SZ};
	size_t size = offsetof(__typeof__(known), handle);
	uint64_t stamp;
	int mount;

	/* FUSE's handles differ by mount. */
	if (!files->is_fuse &&
	    name_to_handle_at(fd, name, &known.handle, &mount, AT_EMPTY_PATH) == 0) {
		size += sizeof(known.handle) + known.handle.handle_bytes;
	} else if (status->stx_mask & STATX_BTIME) {
		known.birth[0] = (uint64_t)status->stx_btime.tv_sec;
		known.birth[1] = status->stx_btime.tv_nsec;
	}
	crypto_shorthash((uint8_t *)&stamp, (uint8_t *)&known, size, files->stamp_key.bytes);
	return stamp | 1;
}

static struct timespec time_of(struct statx_timestamp time)
{
	return (struct timespec){time.tv_sec, time.tv_nsec};
}

static int describe(const struct files *files, int fd, const char *name, bool with_stamp,
		    struct attr *attr)
{
	struct statx status;

	if (statx(fd, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
		  STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
		return -errno;

	/* Clients see one device, so the numbers of a file system mounted inside must not clash. */
	dev_t device = makedev(status.stx_dev_major, status.stx_dev_minor);
	uint64_t ino =
		status.stx_ino ^ (device == files->device ? 0 : (uint64_t)device << POSIX_INO_BITS);

	*attr = (struct attr){
		.id = {ino, with_stamp ? stamp_of(files, fd, name, &status, ino) : 0},
		.mode = status.stx_mode,
		.nlink = status.stx_nlink,
		.uid = status.stx_uid,
		.gid = status.stx_gid,
		.flags = status.stx_ctime.tv_sec < time(NULL) - SETTLING_TIME ? ATTR_SETTLED : 0,
		.rdev = makedev(status.stx_rdev_major, status.stx_rdev_minor),
		.size = status.stx_size,
		.blocks = status.stx_blocks,
		.atime = time_of(status.stx_atime),
		.mtime = time_of(status.stx_mtime),
		.ctime = time_of(status.stx_ctime),
	};
	return 0;
}

int files_describe(const struct files *files, int fd, const char *name, struct attr *attr)
{
	return describe(files, fd, name, true, attr);
}

int files_glance(const struct files *files, int directory, const char *name, struct attr *attr)
{
	return describe(files, directory, name, false, attr);
}

static int find_once(const struct files *files, int directory, const char *path, struct attr *attr)
{
	AUTO_CLOSE int fd = open_beneath(directory, path, 0);
	int error = fd < 0 ? fd : files_describe(files, fd, "", attr);

	return error ? error : take_fd(&fd);
}

/*
 * On GlusterFS, a directory that another node is just making can go stale between its open and its
 * description. The kernel tries a call by path again in that case, but not one by descriptor.
 */
int files_find(const struct files *files, int directory, const char *path, struct attr *attr)
{
	int fd = -ESTALE;

	for (int tries = 0; fd == -ESTALE && tries < FIND_TRIES; tries++)
		fd = find_once(files, directory, path, attr);
	return fd;
}

int file_describe(const struct file *file, int fd, struct attr *attr)
{
	int error = describe(file->files, fd, "", false, attr);

	if (!error)
		attr->id = file->id;
	return error;
}

/* The caller holds the mutex. */
static struct file *hold(struct files *files, struct file_id id)
{
	struct file *file;

	HASH_FIND(hh, files->by_id, &id, sizeof(id), file);
	if (file && file->references++ == 0)
		DL_DELETE(files->shelves[file->shelf], file);
	return file;
}

/* Takes out the first file up to shelf `last`; with `expired`, only if it has lain too long. */
static struct file *take_idle(struct files *files, enum shelf last, bool expired)
{
	LOCKED(&files->mutex);
	uint64_t now = clock_now();

	for (enum shelf shelf = 0; shelf <= last; shelf++) {
		struct file *file = files->shelves[shelf];

		if (!file || (expired && now - file->idle_since < shelf_life[shelf]))
			continue;
		DL_DELETE(files->shelves[shelf], file);
		HASH_DEL(files->by_id, file);
		return file;
	}
	return NULL;
}

static bool discard(struct file *file)
{
	if (!file)
		return false;
	close(file->fd);
	free(file);
	return true;
}

static void sweep(struct files *files, enum shelf last, bool expired)
{
	/* Whoever needs the space must wait for the sweep that is freeing it. */
	LOCKED(&files->sweeping);
	while (discard(take_idle(files, last, expired)))
		;
}

void files_tidy(struct files *files)
{
	sweep(files, SHELF_FILES, true);
}

void files_purge(struct files *files, enum shelf last)
{
	sweep(files, last, false);
}

int files_remember(struct files *files, int fd, const struct attr *attr, struct file **result)
{
	AUTO_CLOSE int spare = fd;
	bool crowded;

	{
		LOCKED(&files->mutex);
		*result = hold(files, attr->id);
		if (*result)
			return 0;

		struct file *file = *result = malloc(sizeof(*file));

		if (!file)
			return -ENOMEM;
		*file = (struct file){
			.id = attr->id,
			.fd = take_fd(&spare),
			.type = attr->mode & S_IFMT,
			.files = files,
			.references = 1,
			.shelf = S_ISDIR(attr->mode) ? SHELF_DIRECTORIES : SHELF_FILES,
			.locking = PTHREAD_MUTEX_INITIALIZER,
		};
		HASH_ADD(hh, files->by_id, id, sizeof(file->id), file);
		crowded = HASH_COUNT(files->by_id) > files->capacity;
	}
	if (crowded)
		discard(take_idle(files, SHELF_DIRECTORIES, false));
	return 0;
}

void file_put(struct file *file)
{
	struct files *files = file->files;

	{
		LOCKED(&files->mutex);
		if (--file->references)
			return;
		/*
		 * A remote file system may keep a deleted file under another name while it is held,
		 * and may give its number to a new one.
		 */
		if (file->shelf != SHELF_DELETED || files->is_local) {
			file->idle_since = clock_now();
			DL_APPEND(files->shelves[file->shelf], file);
			return;
		}
		HASH_DEL(files->by_id, file);
	}
	discard(file);
}

void files_condemn(struct files *files, struct file_id id)
{
	AUTO_PUT struct file *file = NULL;

	LOCKED(&files->mutex);
	file = hold(files, id);
	if (file)
		file->shelf = SHELF_DELETED;
}

static bool id_matches(struct file_id wanted, struct file_id found)
{
	return (!wanted.ino || wanted.ino == found.ino) &&
	       (!wanted.stamp || wanted.stamp == found.stamp);
}

struct file *files_hold(struct files *files, struct file_id id)
{
	LOCKED(&files->mutex);
	return hold(files, id);
}

/* Where the kernel now has `fd`; "" if that is too long to tell. */
static void locate(const struct files *files, int fd, char path[PATH_MAX])
{
	ssize_t length = readlinkat(files->descriptors, fd_name(fd).text, path, PATH_MAX - 1);

	path[max(length, 0)] = '\0';
}

static bool lies_below(const char *path, const char *root)
{
	size_t length = strlen(root);

	return length <= 1 || (strncmp(path, root, length) == 0 && path[length] == '/');
}

/* A descriptor follows its directory wherever someone on the server's side moves it. */
static bool has_left_the_export(const struct files *files, const struct file *file)
{
	char path[PATH_MAX], root[PATH_MAX];

	if (file->type != S_IFDIR || file == files->root)
		return false;
	locate(files, file->fd, path);
	if (!path[0] || lies_below(path, files->root_path))
		return false;
	locate(files, files->root->fd, root); /* it may have been moved along */
	return !lies_below(path, root);
}

int files_resolve(struct files *files, const struct file_ref *ref, struct file **file)
{
	bool is_root = ref->path && !ref->path[0] && id_matches(ref->id, files->root->id);
	struct attr attr = {0};

	*file = files_hold(files, is_root ? files->root->id : ref->id);
	if (*file && has_left_the_export(files, *file)) {
		file_put(*file);
		*file = NULL;
	}
	if (*file)
		return 0;
	if (!ref->path || !ref->path[0])
		return -ESTALE;

	AUTO_CLOSE int fd = files_find(files, files->root->fd, ref->path, &attr);
	int error = min(fd, 0);

	if (error == -ENOENT || error == -ENOTDIR || error == -ELOOP || error == -EACCES ||
	    (!error && !id_matches(ref->id, attr.id)))
		return -ESTALE;
	return error ? error : files_remember(files, take_fd(&fd), &attr, file);
}

static bool is_local_type(long type)
{
	return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
	       type == TMPFS_MAGIC || type == F2FS_SUPER_MAGIC || type == OVERLAYFS_SUPER_MAGIC;
}

int files_open(struct files *files, const char *path, const struct key *cluster_key,
	       size_t capacity)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statfs system;
	struct stat status;
	struct attr attr = {0};

	if (fd < 0 || fstatfs(fd, &system) < 0 || fstat(fd, &status) < 0)
		return -errno;

	AUTO_CLOSE int descriptors = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (descriptors < 0)
		return -errno;
	*files = (struct files){
		.descriptors = descriptors,
		.device = status.st_dev,
		.is_fuse = system.f_type == FUSE_SUPER_MAGIC,
		.is_local = is_local_type(system.f_type),
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.sweeping = PTHREAD_MUTEX_INITIALIZER,
		.capacity = capacity,
	};
	locate(files, fd, files->root_path);
	key_derive(cluster_key, "file stamps", &files->stamp_key);

	int error = files_describe(files, fd, "", &attr);

	error = error ?: files_remember(files, take_fd(&fd), &attr, &files->root);
	if (!error)
		take_fd(&descriptors);
	return error;
}

void files_close(struct files *files)
{
	file_put(files->root);
	files_purge(files, SHELF_DIRECTORIES);
	close(files->descriptors);
}
