#include "core/setup/keyfile.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#define KEYFILE_MIN 32
#define KEYFILE_MAX 4096

#define HOW_TO_MAKE_ONE "make one with (umask 077; head -c 32 /dev/urandom >FILE)"

static int start_sodium(struct problem *problem)
{
	if (sodium_init() < 0)
		return problem_set(problem, -EIO, "libsodium cannot start; check /dev/urandom");
	return 0;
}

static const char *advice_for(int error)
{
	if (error == ENOENT)
		return "copy the cluster's key there, or " HOW_TO_MAKE_ONE;
	if (error == EACCES)
		return "run this as the key's owner";
	return "check \"key\" in [cluster]";
}

static int vet(const char *path, const struct stat *status, struct problem *problem)
{
	if (!S_ISREG(status->st_mode))
		return problem_set(problem, -EINVAL, "the key %s is not a regular file; %s", path,
				   advice_for(EINVAL));
	if (status->st_mode & (S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH))
		return problem_set(problem, -EPERM,
				   "the key %s is open to other users (mode %04o); chmod it to 600",
				   path, status->st_mode & ALLPERMS);
	if (status->st_size < KEYFILE_MIN || status->st_size > KEYFILE_MAX)
		return problem_set(problem, -EINVAL, "the key %s has %lld bytes, not %d to %d; %s",
				   path, (long long)status->st_size, KEYFILE_MIN, KEYFILE_MAX,
				   HOW_TO_MAKE_ONE);
	return 0;
}

int keyfile_load(const char *path, struct key *key, struct problem *problem)
{
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	uint8_t bytes[KEYFILE_MAX];
	struct stat status;

	if (file < 0 || fstat(file, &status))
		return problem_set(problem, -errno, "cannot read the key %s: %m; %s", path,
				   advice_for(errno));
	int error = vet(path, &status, problem);

	if (!error)
		error = start_sodium(problem);
	if (error)
		return error;
	ssize_t length = TEMP_FAILURE_RETRY(read(file, bytes, sizeof(bytes)));

	if (length == status.st_size)
		crypto_generichash(key->bytes, KEY_SIZE, bytes, (size_t)length, NULL, 0);
	else
		error = problem_set(problem, -EIO, "cannot read all of the key %s; try again",
				    path);
	sodium_memzero(bytes, sizeof(bytes));
	return error;
}

/* In hexadecimal, so that tools made for text can copy it between nodes. */
static int write_random_key(int file)
{
	uint8_t bytes[KEY_SIZE];
	char line[2 * KEY_SIZE + 1];

	randombytes_buf(bytes, sizeof(bytes));
	sodium_bin2hex(line, sizeof(line), bytes, sizeof(bytes));
	line[sizeof(line) - 1] = '\n';
	ssize_t written = write(file, line, sizeof(line));

	sodium_memzero(bytes, sizeof(bytes));
	sodium_memzero(line, sizeof(line));
	if (written < 0 || fchmod(file, 0600) || fsync(file))
		return -errno;
	return written == sizeof(line) ? 0 : -ENOSPC;
}

int keyfile_create(const char *path, struct problem *problem)
{
	int error = start_sodium(problem);

	if (error)
		return error;
	AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (file < 0)
		return problem_set(problem, -errno, "cannot create the key %s: %m", path);
	error = write_random_key(file);
	if (!error)
		return 0;
	unlink(path);
	return problem_set(problem, error, "cannot write the key %s: %s", path, strerror(-error));
}
