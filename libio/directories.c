#include "libio/directories.h"

#include <linux/openat2.h>

#include "libio/report.h"

#define MEMORY_TIME NS_PER_SECOND
#define DIRECTORIES 256
#define ELSEWHERE_SLOTS 256

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct directory known[DIRECTORIES];
static struct {
	uint64_t kernel_mount;
	uint64_t until;
	bool has_inner_mounts;
} last_scan;

/* Hashes of paths that lead to no mount, each with its second. A wrong one only costs speed. */
static _Atomic uint64_t elsewhere[ELSEWHERE_SLOTS];
static atomic_uint chdirs;

void directories_note_chdir(void)
{
	chdirs++;
}

void directories_forget(void)
{
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	for (size_t i = 0; i < DIRECTORIES; i++)
		if (known[i].mount)
			known[i].mount = NULL;
}

/* Nobody waits for the mutex: without it, a thread just remembers nothing. */
void directory_remember(const struct directory *directory)
{
	if (pthread_mutex_trylock(&mutex))
		return;
	known[board_bucket(directory->id.ino, DIRECTORIES)] = *directory;
	pthread_mutex_unlock(&mutex);
}

static bool recall(const struct statx *status, uint64_t now, struct directory *directory)
{
	if (pthread_mutex_trylock(&mutex))
		return false;
	*directory = known[board_bucket(status->stx_ino, DIRECTORIES)];
	pthread_mutex_unlock(&mutex);
	return directory->mount && directory->id.ino == status->stx_ino &&
	       directory->mount->welcome.device == device_of(status) &&
	       directory->kernel_mount == status->stx_mnt_id && now < directory->until;
}

/* The second field of each line of mountinfo is the id of the mount that it lies in. */
static bool scan_for_inner_mounts(uint64_t kernel_mount)
{
	AUTO_CLOSE int fd =
		(int)KERNEL(openat, AT_FDCWD, "/proc/thread-self/mountinfo", O_RDONLY | O_CLOEXEC);
	char text[1024];
	uint64_t number = 0;
	long size;

	for (int field = 0; (size = KERNEL(read, fd, text, sizeof(text))) > 0;) {
		for (const char *at = text; at < text + size; at++) {
			if (*at == ' ' && field == 1 && number == kernel_mount)
				return true;
			field = *at == '\n' ? 0 : field + (*at == ' ');
			number = *at >= '0' && *at <= '9' ? 10 * number + (uint64_t)(*at - '0') : 0;
		}
	}
	return size < 0;
}

static bool has_inner_mounts(uint64_t kernel_mount, uint64_t now)
{
	if (pthread_mutex_trylock(&mutex))
		return scan_for_inner_mounts(kernel_mount);
	if (last_scan.kernel_mount != kernel_mount || now >= last_scan.until) {
		last_scan.kernel_mount = kernel_mount;
		last_scan.until = now + MEMORY_TIME;
		last_scan.has_inner_mounts = scan_for_inner_mounts(kernel_mount);
	}

	bool result = last_scan.has_inner_mounts;

	pthread_mutex_unlock(&mutex);
	return result;
}

static int learn(struct call *call, int start, const char *parent, uint64_t now,
		 struct directory *directory)
{
	AUTO_CLOSE int fd = (int)KERNEL(openat, start, *parent ? parent : ".",
					O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statx status;

	if (fd < 0 || kernel_glance(fd, "", &status))
		return TO_KERNEL;
	*directory = (struct directory){
		.mount = mount_of(call, fd, &status),
		.kernel_mount = status.stx_mnt_id,
		.until = now + MEMORY_TIME,
	};
	if (!directory->mount || mount_identify(directory->mount, fd, &directory->id))
		return TO_KERNEL;
	directory->is_left_alone = has_inner_mounts(status.stx_mnt_id, now);
	directory_remember(directory);
	return 0;
}

/* Only the kernel knows whether this mount of it is read-only. */
static bool check_writable(int start, const char *parent, struct directory *directory)
{
	if (!directory->is_writable &&
	    KERNEL(faccessat2, start, parent, W_OK, AT_EMPTY_PATH | AT_EACCESS) == 0) {
		directory->is_writable = true;
		directory_remember(directory);
	}
	return directory->is_writable;
}

/* As after a listing. Then the kernel is the faster way. */
static bool kernel_has_name(const struct place *place)
{
	struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_CACHED};
	long fd = KERNEL(openat2, place->start, place->path, &how, sizeof(how));

	return fd >= 0 && KERNEL(close, fd) == 0;
}

/* A change of identity that no wrapper saw, or setfsuid, which is for one thread. */
static bool acts_as(const struct credential *credential)
{
	return credential_is_own(credential, (uid_t)syscall(SYS_setfsuid, -1),
				 (gid_t)syscall(SYS_setfsgid, -1));
}

static int check_directory(struct place *place, const char *parent, bool to_change)
{
	struct directory *directory = &place->directory;

	if (!directory->mount->shares_our_users || !acts_as(&directory->mount->credential))
		return fall_back(FALLBACK_IDENTITY);
	if (!mount_reaches_server(directory->mount))
		return fall_back(FALLBACK_SERVER_UNREACHABLE);
	if (directory->is_left_alone || kernel_has_name(place))
		return fall_back(FALLBACK_PATH);
	if (to_change &&
	    (directory->changes_are_dear || !check_writable(place->start, parent, directory)))
		return fall_back(FALLBACK_PATH);
	return 0;
}

static bool is_plain_name(const char *name)
{
	return *name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
	       strlen(name) <= NAME_MAX;
}

static uint64_t hash_of(const char *text, size_t length, uint64_t now)
{
	uint64_t hash = now / MEMORY_TIME + ((uint64_t)chdirs << 32);

	for (size_t i = 0; i < length; i++)
		hash = 33 * hash + (unsigned char)text[i];
	return hash;
}

int place_find(struct call *call, struct place *place, bool to_change)
{
	const char *path = place->path;

	if (!call->admitted || !path || strnlen(path, PATH_MAX) == PATH_MAX)
		return TO_KERNEL;

	const char *slash = strrchr(path, '/');
	size_t length = slash ? (size_t)(slash + 1 - path) : 0;
	uint64_t now = clock_now();
	bool is_hashed = place->start == AT_FDCWD || *path == '/';
	uint64_t hash = hash_of(path, length, now);
	_Atomic uint64_t *seen = &elsewhere[board_bucket(hash, ELSEWHERE_SLOTS)];

	place->name = path + length;
	if (!is_plain_name(place->name) || (is_hashed && *seen == hash))
		return TO_KERNEL;

	char parent[length + 1];
	struct statx status;

	*(char *)mempcpy(parent, path, length) = '\0';
	if (kernel_glance(place->start, parent, &status) || !S_ISDIR(status.stx_mode))
		return TO_KERNEL;
	if (!mount_may_hold(&status)) {
		if (is_hashed)
			*seen = hash;
		return TO_KERNEL;
	}
	if (!call_is_in_own_process() ||
	    (!recall(&status, now, &place->directory) &&
	     learn(call, place->start, parent, now, &place->directory)))
		return TO_KERNEL;
	return check_directory(place, parent, to_change);
}
