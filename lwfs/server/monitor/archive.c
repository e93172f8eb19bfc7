#include "lwfs/server/monitor/archive.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "core/setup/files.h"
#include "core/setup/output.h"
#include "core/setup/size.h"

#define SECONDS_PER_DAY 86400
#define SWEEP_PERIOD (3600 * NS_PER_SECOND)
#define NEWCOMERS_PER_SWEEP 1024

void archive_open(struct archive *archive, const struct server_role *role)
{
	*archive = (struct archive){
		.role = role,
		.directory = path_format("%s/%s-%ld/jobs", role->config.cluster.state_dir,
					 role->kind.name, role->index),
	};
}

struct stored {
	uid_t uid;
	uint64_t hash;
	struct timespec saved;
};

static uint64_t hash_of(const char *job)
{
	return hash_key(0, job, strlen(job));
}

static struct path directory_of(const struct archive *archive, uid_t uid)
{
	return path_format("%s/%u", archive->directory.text, uid);
}

static struct path path_of(const struct archive *archive, const struct stored *stored)
{
	return path_format("%s/%u/%016" PRIx64 ".json", archive->directory.text, stored->uid,
			   stored->hash);
}

static bool has_expired(const struct archive *archive, const struct stored *stored)
{
	return time(NULL) - stored->saved.tv_sec >=
	       (time_t)archive->role->config.cluster.record_days * SECONDS_PER_DAY;
}

static bool examine(const struct archive *archive, struct stored *stored)
{
	struct stat status;

	if (stat(path_of(archive, stored).text, &status) < 0)
		return false;
	stored->saved = status.st_mtim;
	return true;
}

/* One that can't be understood is put aside, so that it is neither lost nor complained of again. */
static int load(const struct archive *archive, const struct stored *stored,
		struct job_record **record)
{
	struct path path = path_of(archive, stored);
	FILE *file = fopen(path.text, "re");

	if (!file)
		return -errno;

	json_auto_t *object = json_loadf(file, 0, NULL);
	int error = ferror(file) ? -EIO : record_from_json(object, record);

	fclose(file);
	if (!error && (*record)->uid != stored->uid) {
		job_record_free(*record);
		*record = NULL;
		error = -EBADMSG;
	}
	if (error != -EBADMSG && error != -EPROTONOSUPPORT)
		return error;

	struct path aside = path_format("%s.unread", path.text);

	log_warning("%s is %s; it is now %s", path.text,
		    error == -EBADMSG ? "damaged" : "of a later version", aside.text);
	return rename(path.text, aside.text) < 0 ? -errno : -ENOENT;
}

/* Only a record that replaces another is synced first, so a flood of new jobs waits for no disk. */
static int put(const char *path, const json_t *object, struct problem *problem)
{
	if (access(path, F_OK) == 0) {
		AUTO_FREE char *text = json_dumps(object, JSON_COMPACT);

		return text ? replace_file(path, text, problem) : -ENOMEM;
	}

	struct path draft = path_format("%s.draft", path);

	if (json_dump_file(object, draft.text, JSON_COMPACT) || rename(draft.text, path))
		return errno ? -errno : -EIO;
	return 0;
}

static int store(struct archive *archive, const struct stored *stored,
		 const struct job_record *record, struct problem *problem)
{
	struct path path = path_of(archive, stored), own;
	json_auto_t *object = record_to_json(record);
	int error = role_make_state_dir(archive->role, &own, problem);

	if (error || !object)
		return error ?: problem_set(problem, -ENOMEM, "out of memory");
	mkdir(archive->directory.text, 0700);
	mkdir(directory_of(archive, stored->uid).text, 0700);
	error = put(path.text, object, problem);
	if (error)
		return problem_set(problem, -EIO, "can't write %s: %s; check state_dir", path.text,
				   strerror(-error));
	return 0;
}

int archive_add(struct archive *archive, const struct job_record *record)
{
	struct stored stored = {.uid = record->uid, .hash = hash_of(record->job)};
	AUTO_RECORD struct job_record *earlier = NULL;
	struct problem problem;
	int error = examine(archive, &stored) && !has_expired(archive, &stored)
			    ? load(archive, &stored, &earlier)
			    : -ENOENT;

	if (earlier)
		record_extend(earlier, record);
	archive->newcomers += !earlier;
	if (error && error != -ENOENT)
		problem_set(&problem, error, "can't read %s: %s", path_of(archive, &stored).text,
			    strerror(-error));
	else
		error = store(archive, &stored, earlier ?: record, &problem);
	if (error && !archive->is_failing)
		log_warning("job records are not being saved: %s", problem.text);
	if (!error && archive->is_failing)
		log_info("job records are being saved again");
	archive->is_failing = error;
	return error;
}

struct shelf {
	struct stored *items;
	size_t count, room;
};

static void shelve(const struct archive *archive, struct shelf *shelf, struct stored stored)
{
	if (!examine(archive, &stored))
		return;
	if (shelf->count == shelf->room) {
		struct stored *items =
			reallocarray(shelf->items, 2 * shelf->room + 16, sizeof(*items));

		if (!items)
			return;
		shelf->items = items;
		shelf->room = 2 * shelf->room + 16;
	}
	shelf->items[shelf->count++] = stored;
}

static void shelve_user(const struct archive *archive, struct shelf *shelf, uid_t uid,
			const char *job)
{
	if (job) {
		shelve(archive, shelf, (struct stored){.uid = uid, .hash = hash_of(job)});
		return;
	}

	DIR *listing = opendir(directory_of(archive, uid).text);

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		char *end;
		uint64_t hash = strtoull(entry->d_name, &end, 16);

		if (strcmp(end, ".json") == 0)
			shelve(archive, shelf, (struct stored){.uid = uid, .hash = hash});
	}
	if (listing)
		closedir(listing);
}

static int newest_first(const void *a, const void *b)
{
	const struct timespec *first = &((const struct stored *)a)->saved;
	const struct timespec *second = &((const struct stored *)b)->saved;

	if (first->tv_sec != second->tv_sec)
		return first->tv_sec < second->tv_sec ? 1 : -1;
	return (first->tv_nsec < second->tv_nsec) - (first->tv_nsec > second->tv_nsec);
}

static void sort(struct shelf *shelf)
{
	if (shelf->count)
		qsort(shelf->items, shelf->count, sizeof(*shelf->items), newest_first);
}

static bool next_user(DIR *listing, uid_t *uid)
{
	uint64_t number;

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (number_parse(entry->d_name, 0, UINT32_MAX, &number) == 0) {
			*uid = (uid_t)number;
			return true;
		}
	}
	if (listing)
		closedir(listing);
	return false;
}

/* Records that were put aside, and drafts that a crash left, expire as records do. */
static void sweep_leavings(const struct archive *archive, uid_t uid)
{
	DIR *listing = opendir(directory_of(archive, uid).text);
	struct stat status;

	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (strstr(entry->d_name, ".json.") &&
		    fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 &&
		    has_expired(archive, &(struct stored){.saved = status.st_mtim}))
			unlinkat(dirfd(listing), entry->d_name, 0);
	if (listing)
		closedir(listing);
}

void archive_tidy(struct archive *archive)
{
	uid_t uid;

	if (archive->swept_at && clock_now() - archive->swept_at < SWEEP_PERIOD &&
	    archive->newcomers < NEWCOMERS_PER_SWEEP)
		return;
	archive->swept_at = clock_now();
	archive->newcomers = 0;
	for (DIR *listing = opendir(archive->directory.text); next_user(listing, &uid);) {
		struct shelf shelf = {0};

		shelve_user(archive, &shelf, uid, NULL);
		sort(&shelf);
		for (size_t i = 0; i < shelf.count; i++)
			if (i >= RECORDS_PER_USER || has_expired(archive, &shelf.items[i]))
				unlink(path_of(archive, &shelf.items[i]).text);
		sweep_leavings(archive, uid);
		rmdir(directory_of(archive, uid).text);
		free(shelf.items);
	}
}

void archive_read(struct archive *archive, uid_t uid, const char *job, record_taker *take,
		  void *context)
{
	struct shelf shelf = {0};

	if (uid != ANY_USER)
		shelve_user(archive, &shelf, uid, job);
	else
		for (DIR *listing = opendir(archive->directory.text); next_user(listing, &uid);)
			shelve_user(archive, &shelf, uid, job);
	sort(&shelf);
	for (size_t i = 0; i < shelf.count && !has_expired(archive, &shelf.items[i]); i++) {
		struct job_record *record = NULL;

		if (load(archive, &shelf.items[i], &record) == 0 && record &&
		    !take(record, context))
			break;
	}
	free(shelf.items);
}
