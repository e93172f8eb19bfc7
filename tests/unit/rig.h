/*
 * The real server, on the POSIX back end, and real clients, in one process. The working directory
 * holds the server's socket and EXPORT, which a test may also reach directly.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "lwfs/client/client.h"
#include "lwfs/server/server.h"
#include "tests/unit/unit.h"

#define EXPORT "export"
#define RIG_USERS 4

/* How long anything may take before it counts as hung. */
#define RIG_PATIENCE (20 * NS_PER_SECOND)

/* A session, with the answer to its last request. */
struct user {
	struct client client;
	struct rig *rig;
	struct credential credential;
	struct reply reply;
	char data[IO_MAX + 1]; /* the reply's, with a NUL after it */
};

struct rig {
	void *scratch;
	struct server_settings settings;
	struct client_settings client_settings;
	struct server *server;
	struct backend *posix;
	struct backend spy; /* stands between the two */
	struct user *users[RIG_USERS];
	struct user *me;

	atomic_uint runs[OP_LIMIT]; /* how often the back end ran each operation */

	/* Each of these acts once. */
	struct user *_Atomic loses_reply; /* its connection is cut when its request has run */
	atomic_int forced_error;	  /* takes the place of the back end's answer */
	bool restart_at_login;
};

int rig_start(void **state);
int rig_stop(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_start, rig_stop)

void rig_restart(struct rig *rig);

/* Another session of the same user. */
struct user *rig_add_user(struct rig *rig);

/* Skips the test unless it runs as root. */
struct user *rig_add_stranger(struct rig *rig, uid_t uid);

/* Tidies the server until it has that many sessions and connections, and returns its status. */
struct server_status rig_await(struct rig *rig, uint64_t sessions, uint64_t connections);

int user_ask(struct user *user, const struct request *request);

/* ask(user, OP_GETATTR, .file = at("a/b")) returns the status. must() requires it to be 0. */
#define ask(user, ...) user_ask(user, &(struct request){.op = __VA_ARGS__})
#define must(user, ...) assert_int_equal(ask(user, __VA_ARGS__), 0)
#define refused(error, user, ...) assert_int_equal(-ask(user, __VA_ARGS__), error)

/* In a test, whose argument is `state`. */
#define RIG ((struct rig *)*state)
#define ME (RIG->me)

#define ROOT at("")
#define TEXT(text) .data = (text), .data_length = (uint32_t)strlen(text)

static inline struct file_ref at(const char *path)
{
	return (struct file_ref){.path = path};
}

/* Opens `path` for reading and writing, making it if need be. Returns the token. */
uint64_t user_create(struct user *user, const char *path);

/* Looks `path` up, and returns a reference with both its id and its path. */
struct file_ref user_find(struct user *user, const char *path);

#define assert_holds(path, content) assert_string_equal(read_file(path).text, content)

static inline struct stat status_of(const char *path)
{
	struct stat status;

	assert_int_equal(lstat(path, &status), 0);
	return status;
}

static inline bool exists(const char *path)
{
	return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}
