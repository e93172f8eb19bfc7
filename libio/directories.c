#include "libio/directories.h"

#include <linux/openat2.h>

#include "libio/report.h"

#define MEMORY_TIME NS_PER_SECOND
#define DIRECTORIES 256
#define LEADS 256

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct directory known[DIRECTORIES];
static struct {
	uint64_t kernel_mount;
	uint64_t until;
	bool has_inner_mounts;
} last_scan;

/* Where paths have led, by their hash with its second. A wrong one only costs speed. */
static struct lead {
	_Atomic uint64_t hash;
	_Atomic uint64_t ino; /* of a directory whose server was asked; 0 if it is on no mount */
} leads[LEADS];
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

static bool recall(uint64_t ino, uint64_t now, struct directory *directory)
{
	if (pthread_mutex_trylock(&mutex))
		return false;
	*directory = known[board_bucket(ino, DIRECTORIES)];
	pthread_mutex_unlock(&mutex);
	return directory->mount && directory->id.ino == ino && now < directory->until;
}

static bool is_same(const struct directory *directory, const struct statx *status)
{
	return directory->id.ino == status->stx_ino &&
	       directory->mount->welcome.device == device_of(status) &&
	       directory->kernel_mount == status->stx_mnt_id;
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

/* Finds the last component, and hashes the rest if it starts from the working directory or root. */
static bool split(struct call *call, struct place *place, uint64_t now)
{
	const char *path = place->path;

	if (!call->admitted || !path || strnlen(path, PATH_MAX) == PATH_MAX)
		return false;

	const char *slash = strrchr(path, '/');

	place->name = slash ? slash + 1 : path;
	place->hash = 0;
	if (place->start == AT_FDCWD || *path == '/') {
		place->hash = now / MEMORY_TIME + ((uint64_t)chdirs << 32);
		for (const char *at = path; at < place->name; at++)
			place->hash = 33 * place->hash + (unsigned char)*at;
	}
	return is_plain_name(place->name);
}

static struct lead *lead_of(const struct place *place)
{
	return &leads[board_bucket(place->hash, LEADS)];
}

static bool has_lead(const struct place *place)
{
	return place->hash && lead_of(place)->hash == place->hash;
}

static void note_lead(const struct place *place, uint64_t ino)
{
	if (!place->hash)
		return;
	lead_of(place)->ino = ino;
	lead_of(place)->hash = place->hash;
}

/* Leaves the path up to the name in `parent`. */
static bool glance_at_parent(const struct place *place, char *parent, struct statx *status)
{
	*(char *)mempcpy(parent, place->path, (size_t)(place->name - place->path)) = '\0';
	return kernel_glance(place->start, parent, status) == 0 && S_ISDIR(status->stx_mode);
}

int place_find(struct call *call, struct place *place, bool to_change)
{
	struct directory *directory = &place->directory;
	uint64_t now = clock_now();

	if (!split(call, place, now) || (has_lead(place) && !lead_of(place)->ino))
		return TO_KERNEL;

	char parent[place->name - place->path + 1];
	struct statx status;

	if (!glance_at_parent(place, parent, &status))
		return TO_KERNEL;
	if (!mount_may_hold(&status)) {
		note_lead(place, 0);
		return TO_KERNEL;
	}
	if (!call_is_in_own_process())
		return TO_KERNEL;

	bool is_known = recall(status.stx_ino, now, directory) && is_same(directory, &status);
	int error = is_known ? 0 : learn(call, place->start, parent, now, directory);

	error = error ?: check_directory(place, parent, to_change);
	if (!error)
		note_lead(place, status.stx_ino);
	return error;
}

bool place_guess(struct call *call, struct place *place)
{
	uint64_t now = clock_now();

	return split(call, place, now) && has_lead(place) && lead_of(place)->ino &&
	       call_is_in_own_process() && recall(lead_of(place)->ino, now, &place->directory) &&
	       !place->directory.is_left_alone && mount_reaches_server(place->directory.mount);
}

bool place_confirm(const struct place *guessed)
{
	char parent[guessed->name - guessed->path + 1];
	struct statx status;
	bool is_right = glance_at_parent(guessed, parent, &status) &&
			is_same(&guessed->directory, &status) &&
			acts_as(&guessed->directory.mount->credential) && !kernel_has_name(guessed);

	if (!is_right)
		lead_of(guessed)->hash = 0;
	return is_right;
}
