#include "rofs/node/mounts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "core/setup/files.h"
#include "core/setup/output.h"
#include "core/setup/process.h"
#include "core/setup/unmount.h"
#include "rofs/node/tools.h"

#define ANSWER_PATIENCE (3 * NS_PER_SECOND)
#define WORK_PATIENCE (90 * NS_PER_SECOND)

struct short_hash {
	char text[2 * crypto_generichash_BYTES_MIN + 1];
};

static struct short_hash short_hash(const char *text)
{
	uint8_t bytes[crypto_generichash_BYTES_MIN];
	struct short_hash hash;

	crypto_generichash(bytes, sizeof(bytes), (const uint8_t *)text, strlen(text), NULL, 0);
	sodium_bin2hex(hash.text, sizeof(hash.text), bytes, sizeof(bytes));
	return hash;
}

static struct path usual_directory(const char *run_dir, uid_t user)
{
	return path_format("%s/rofs/%u", run_dir, user);
}

/* For a user who may not write in run_dir. */
static struct path spare_directory(const char *run_dir, uid_t user)
{
	return path_format("/tmp/spillway-rofs-%u-%.8s", user, short_hash(run_dir).text);
}

static bool is_own_directory(const char *path, uid_t user)
{
	struct stat status;

	return !lstat(path, &status) && S_ISDIR(status.st_mode) && status.st_uid == user &&
	       !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool make_own_directory(const char *path)
{
	if (!mkdir(path, 0700) && geteuid() == 0)
		chmod(path, 0755);
	return is_own_directory(path, geteuid());
}

/* Root's own directory is there before anyone else can write. */
int mounts_prepare(const char *run_dir)
{
	struct path top = path_format("%s/rofs", run_dir);

	if (!mkdir(run_dir, 0755))
		chmod(run_dir, 0755);
	bool is_new = !mkdir(top.text, 0755);

	if (!make_own_directory(usual_directory(run_dir, geteuid()).text))
		return -EACCES;
	return is_new && geteuid() == 0 && chmod(top.text, 01777) ? -errno : 0;
}

struct path mount_file(const struct mount *mount, const char *suffix)
{
	return path_format("%s.%s", mount->stem.text, suffix);
}

static int lock(const struct mount *mount, struct problem *problem)
{
	struct path path = mount_file(mount, "lock");
	AUTO_CLOSE int file = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

	if (file < 0 || TEMP_FAILURE_RETRY(flock(file, LOCK_EX)))
		return problem_set(problem, -errno, "cannot lock %s: %m", path.text);
	return take_fd(&file);
}

/* Another user could hold theirs for ever. */
static int lock_if_own(const struct mount *mount)
{
	return mount->user == geteuid() ? lock(mount, NULL) : -1;
}

int mount_lock(const char *run_dir, struct mount *mount, struct problem *problem)
{
	bool is_usual = !mounts_prepare(run_dir);
	struct path directory = (is_usual ? usual_directory : spare_directory)(run_dir, geteuid());

	if (!is_usual && (geteuid() == 0 || !make_own_directory(directory.text)))
		return problem_set(problem, -EACCES,
				   "cannot make a directory of your own in %s/rofs; check run_dir",
				   run_dir);
	AUTO_FREE char *real = realpath(directory.text, NULL); /* as the mount table will have it */

	mount->user = geteuid();
	mount->stem =
		path_format("%s/%s", real ?: directory.text, short_hash(mount->point.text).text);
	return lock(mount, problem);
}

int mount_write_note(const struct mount *mount, struct problem *problem)
{
	json_auto_t *note = json_pack("{s:i, s:s, s:o, s:b, s:s, s:s, s:s}", "format", NOTE_FORMAT,
				      "label", label_text(&mount->label).text, "point",
				      json_hex(mount->point.text, strlen(mount->point.text)),
				      "made_point", mount->made_point, "type", mount->type,
				      "target", mount->target.text, "portal", mount->portal);
	struct path draft = mount_file(mount, "draft"), path = mount_file(mount, "note");

	if (json_dump_file(note, draft.text, 0) || chmod(draft.text, 0644) ||
	    rename(draft.text, path.text))
		return problem_set(problem, -errno, "cannot write %s: %m", path.text);
	return 0;
}

/* Root does nothing on another user's word but unmount what is plainly their ROFS mount. */
static bool read_note(struct mount *mount)
{
	AUTO_CLOSE int file = open(mount_file(mount, "note").text,
				   O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	char text[3 * PATH_MAX];
	ssize_t length = file < 0 ? -1 : read(file, text, sizeof(text));
	json_auto_t *note = length > 0 ? json_loadb(text, (size_t)length, 0, NULL) : NULL;
	const char *label, *type, *target, *portal;

	if (json_get_number(note, "format") != NOTE_FORMAT ||
	    json_unpack(note, "{s:s, s:s, s:s, s:s}", "label", &label, "type", &type, "target",
			&target, "portal", &portal) ||
	    label_parse(label, &mount->label, NULL) ||
	    json_get_hex(note, "point", mount->point.text, PATH_MAX) <= 0)
		return false;
	mount->made_point = mount->user == geteuid() && json_get_flag(note, "made_point");
	snprintf(mount->type, sizeof(mount->type), "%s", mount->user ? ROFS_FUSE_TYPE : type);
	snprintf(mount->target.text, sizeof(mount->target.text), "%s", mount->user ? "" : target);
	snprintf(mount->portal, sizeof(mount->portal), "%s", portal);
	return true;
}

/* The note goes last: until then, nobody takes the place for free. */
void mount_erase(const struct mount *mount)
{
	if (mount->made_point)
		rmdir(mount->point.text);
	unlink(mount_file(mount, "sock").text);
	unlink(mount_file(mount, "note").text);
}

static void list_directory(const char *path, uid_t user, struct mount **mounts, size_t *count)
{
	DIR *listing = is_own_directory(path, user) ? opendir(path) : NULL;

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		const char *suffix = strchrnul(entry->d_name, '.');
		struct mount mount = {
			.stem = path_format("%s/%.*s", path, (int)(suffix - entry->d_name),
					    entry->d_name),
			.user = user,
		};

		if (strcmp(suffix, ".note") != 0 || !read_note(&mount))
			continue;
		struct mount *grown = reallocarray(*mounts, *count + 1, sizeof(mount));

		if (grown)
			(*mounts = grown)[(*count)++] = mount;
	}
	if (listing)
		closedir(listing);
}

/* Every user's directory in `parent`. The first number in its name is the user's. */
static void list_users(const char *run_dir, const char *parent,
		       struct path (*directory_of)(const char *run_dir, uid_t user),
		       struct mount **mounts, size_t *count)
{
	DIR *listing = opendir(parent);

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		const char *number = entry->d_name + strcspn(entry->d_name, "0123456789");
		uid_t user = (uid_t)strtoul(number, NULL, 10);
		struct path directory = directory_of(run_dir, user);

		if (!strcmp(strrchr(directory.text, '/') + 1, entry->d_name))
			list_directory(directory.text, user, mounts, count);
	}
	if (listing)
		closedir(listing);
}

struct mount *mounts_list(const char *run_dir, size_t *count)
{
	struct mount *mounts = NULL;

	*count = 0;
	list_users(run_dir, path_format("%s/rofs", run_dir).text, usual_directory, &mounts, count);
	if (geteuid() == 0)
		list_users(run_dir, "/tmp", spare_directory, &mounts, count);
	else
		list_directory(spare_directory(run_dir, geteuid()).text, geteuid(), &mounts, count);
	return mounts;
}

/* It goes by a descriptor, since a socket's address is short. */
static int dial(const struct mount *mount, struct channel *channel, struct ucred *holder)
{
	AUTO_CLOSE int file = open(mount_file(mount, "sock").text, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct waiter waiter = waiter_for(ANSWER_PATIENCE);
	socklen_t size = sizeof(*holder);
	struct address address;

	*channel = (struct channel){NULL, ANSWER_PATIENCE, 64 * KIB};
	if (file < 0)
		return -ESRCH;
	int error = address_of_path(path_format("/proc/self/fd/%d", file).text, &address)
			    ?: link_connect(&address, false, &waiter, &channel->link);

	if (error)
		return error == -ECONNREFUSED ? -ESRCH : error;
	if (getsockopt(channel->link->fd, SOL_SOCKET, SO_PEERCRED, holder, &size) ||
	    holder->uid != mount->user)
		return -ESRCH;
	return 0;
}

/* A holder greets before it reads, so a request that has timed out is never carried out later. */
static int converse(struct channel *channel, const json_t *request, uint64_t patience,
		    json_t **answer)
{
	json_auto_t *greeting = NULL;

	channel->patience = patience;

	int error = message_receive(channel, &greeting);

	channel->patience = WORK_PATIENCE;
	error = error ?: message_send(channel, json_incref((json_t *)request));
	error = error ?: message_receive(channel, answer);
	return error == -ECONNRESET || error == -EPIPE ? -ESRCH : error;
}

/* A holder that has said its last is waited for. So is one that is killed for saying nothing. */
int mount_call(const struct mount *mount, json_t *request, json_t **reply, struct problem *problem)
{
	__attribute__((cleanup(channel_close))) struct channel channel;
	json_auto_t *sent = request, *answer = NULL;
	bool force = json_get_flag(sent, "force");
	bool is_urgent = force || !strcmp(json_get_text(sent, "op"), "report");
	struct ucred holder = {0};
	int error = dial(mount, &channel, &holder);
	AUTO_CLOSE int process = error ? -1 : pidfd_open(holder.pid, 0);

	if (force && process >= 0)
		pidfd_send_signal(process, SIGCONT, NULL, 0);
	error = error
			?: converse(&channel, sent, is_urgent ? ANSWER_PATIENCE : WORK_PATIENCE,
				    &answer);
	if (error == -ETIMEDOUT && force && !pidfd_send_signal(process, SIGKILL, NULL, 0))
		error = -ESRCH;
	if (process >= 0 && (error == -ESRCH || json_get_flag(answer, "ended")))
		await_readable(process, clock_now() + ANSWER_PATIENCE);
	if (error)
		return problem_set(problem, error, "the process behind %s %s; run 'rofs umount%s'",
				   mount->point.text,
				   error == -ESRCH ? "has died" : "does not answer",
				   error == -ESRCH ? "" : " --force");
	if (json_get_number(answer, "errno"))
		return problem_set(problem, (int)-json_get_number(answer, "errno"), "%s",
				   json_get_text(answer, "error") ?: "refused");
	if (reply)
		*reply = json_incref(answer);
	return 0;
}

int mount_sweep(const struct mount *mount, struct problem *problem)
{
	struct mount now = {.stem = mount->stem, .user = mount->user};

	if (!read_note(&now))
		return 0;
	if (geteuid() != 0 && geteuid() != now.user)
		return problem_set(
			problem, -EPERM,
			"the process behind root's mount on %s has died; ask for it to be "
			"unmounted, or mount the image elsewhere with --at",
			now.point.text);
	bool is_theirs = now.user == geteuid() || is_mounted_by(now.point.text, now.user);
	int error = is_theirs ? unmount(now.point.text, now.type, problem) : 0;

	if (!error && now.target.text[0])
		iscsiadm_forget(now.target.text, now.portal, NULL);
	if (!error)
		mount_erase(&now);
	return error;
}

int mount_release(const struct mount *mount, bool force, json_t **reply, struct problem *problem)
{
	AUTO_CLOSE int held UNUSED = lock_if_own(mount);
	int error = mount_call(mount, json_pack("{s:s, s:b}", "op", "release", "force", force),
			       reply, problem);

	return error == -ESRCH ? mount_sweep(mount, problem) : error;
}

int mounts_release_all(const char *run_dir, size_t *count, struct problem *problem)
{
	size_t listed;
	struct mount *mounts = mounts_list(run_dir, &listed);
	int error = 0;

	for (size_t i = 0; i < listed; i++) {
		if (geteuid() != 0 && geteuid() != mounts[i].user)
			continue;
		error = mount_release(&mounts[i], true, NULL, problem) ?: error;
		++*count;
	}
	free(mounts);
	return error;
}

void mounts_sweep_all(const char *run_dir)
{
	size_t count;
	struct mount *mounts = mounts_list(run_dir, &count);

	for (const struct mount *mount = mounts; count--; mount++) {
		AUTO_CLOSE int held UNUSED = lock_if_own(mount);

		if (mount_call(mount, json_pack("{s:s}", "op", "report"), NULL, NULL) == -ESRCH)
			mount_sweep(mount, NULL);
	}
	free(mounts);
}

json_t *mount_report(const struct mount *mount)
{
	json_t *report =
		json_pack("{s:s, s:o, s:I}", "image", label_text(&mount->label).text, "path",
			  json_text(mount->point.text), "user", (json_int_t)mount->user);
	json_auto_t *reply = NULL;
	struct problem problem;

	if (mount_call(mount, json_pack("{s:s}", "op", "report"), &reply, &problem))
		json_object_set_new(report, "error", json_text(problem.text));
	else
		json_object_update_missing(report, reply);
	return report;
}
