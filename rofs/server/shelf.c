#include "rofs/server/shelf.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "core/setup/files.h"
#include "core/setup/log.h"
#include "rofs/channel.h"

#define SPELL(number) #number
#define MARK_OF(number) "rofs store " SPELL(number) "\n"
#define MARK MARK_OF(SHELF_FORMAT)

struct path shelf_path(const char *directory, const char *id, const char *suffix)
{
	return path_format("%s/%s.%s", directory, id, suffix);
}

static int check_empty(const char *directory, struct problem *problem)
{
	DIR *listing = opendir(directory);
	const struct dirent *entry;

	if (!listing && errno == ENOENT)
		return 0;
	if (!listing)
		return problem_set(problem, -errno,
				   "cannot use the store %s: %m; check [rofs] store", directory);
	while ((entry = readdir(listing)) &&
	       (entry->d_name[0] == '.' || !strcmp(entry->d_name, "lost+found")))
		;
	closedir(listing);
	if (entry)
		return problem_set(problem, -ENOTEMPTY,
				   "%s holds other files than a store's; name an empty directory",
				   directory);
	return 0;
}

/* The mark is not synced, to start quickly, so a crash may have left it empty. */
static int check_mark(int file, const char *directory, bool create, struct problem *problem)
{
	char mark[64];
	ssize_t length = pread(file, mark, sizeof(mark), 0);

	if (!length && create && write(file, MARK, strlen(MARK)) < 0)
		return problem_set(problem, -errno, "cannot write in the store %s: %m", directory);
	if (length && (length != strlen(MARK) || memcmp(mark, MARK, strlen(MARK)) != 0))
		return problem_set(problem, -EPROTONOSUPPORT,
				   "the store %s is not of format %d, the one that this rofsd "
				   "reads; upgrade rofsd, or name an empty directory",
				   directory, SHELF_FORMAT);
	return 0;
}

int shelf_open(const char *directory, bool create, struct problem *problem)
{
	struct path path = path_format("%s/format", directory);
	bool is_new = access(path.text, F_OK);
	int error = is_new ? check_empty(directory, problem) : 0;

	if (error || (is_new && !create))
		return error;
	if (is_new && (error = make_directories(directory, problem)))
		return error;
	AUTO_CLOSE int file =
		open(path.text, O_CLOEXEC | (create ? O_RDWR | O_CREAT : O_RDONLY), 0600);

	if (file < 0 || (create && chmod(directory, 0700)))
		return problem_set(problem, -errno,
				   "cannot use the store %s: %m; run rofsd as its owner",
				   directory);
	if (create && flock(file, LOCK_EX | LOCK_NB))
		return problem_set(problem, -EBUSY,
				   "another rofsd uses the store %s; give each its own", directory);
	error = check_mark(file, directory, create, problem);
	return error || !create ? error : take_fd(&file);
}

static bool read_record(const char *directory, const char *id, struct image *image, bool *is_whole)
{
	struct path path = shelf_path(directory, id, "json");
	struct path bytes = shelf_path(directory, id, "img");
	json_auto_t *record = json_load_file(path.text, 0, NULL);
	struct stat status;

	if (json_get_number(record, "format") != SHELF_FORMAT || !image_from_json(record, image) ||
	    strcmp(image->id, id) != 0) {
		log_error("%s is damaged; that version is missing until another server tells of it",
			  path.text);
		return false;
	}
	if (image->state == IMAGE_REMOVED)
		unlink(bytes.text);
	*is_whole = !json_get_flag(record, "damaged") && !stat(bytes.text, &status) &&
		    status.st_size == image->size;
	return true;
}

int shelf_load(const char *directory,
	       int (*visit)(void *context, const struct image *image, bool is_whole), void *context,
	       struct problem *problem)
{
	DIR *listing = opendir(directory);
	int error = listing ? 0 : -errno;

	for (const struct dirent *entry; listing && !error && (entry = readdir(listing));) {
		const char *suffix = strchrnul(entry->d_name, '.');
		struct path id = path_format("%.*s", (int)(suffix - entry->d_name), entry->d_name);
		struct image image;
		bool is_whole;

		if (!image_id_is_valid(id.text))
			continue;
		if (!strcmp(suffix, ".json") && read_record(directory, id.text, &image, &is_whole))
			error = visit(context, &image, is_whole);
		if (!strcmp(suffix, ".part") || !strcmp(suffix, ".json.draft") ||
		    (!strcmp(suffix, ".img") &&
		     access(shelf_path(directory, id.text, "json").text, F_OK) && errno == ENOENT))
			unlinkat(dirfd(listing), entry->d_name, 0);
	}
	if (listing)
		closedir(listing);
	return error ? problem_set(problem, error, "cannot read the store %s: %s", directory,
				   strerror(-error))
		     : 0;
}

int shelf_save(const char *directory, const struct image *image, bool is_damaged,
	       struct problem *problem)
{
	AUTO_CLOSE int top = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	json_auto_t *record = image_to_json(image);

	json_object_set_new(record, "format", json_integer(SHELF_FORMAT));
	json_object_set_new(record, "damaged", json_boolean(is_damaged));

	AUTO_FREE char *text = json_dumps(record, JSON_INDENT(2));
	int error =
		text ? replace_file(shelf_path(directory, image->id, "json").text, text, problem)
		     : problem_set(problem, -ENOMEM, "out of memory");

	if (!error && (top < 0 || fsync(top)))
		return problem_set(problem, -errno, "cannot sync the store %s: %m", directory);
	return error;
}
