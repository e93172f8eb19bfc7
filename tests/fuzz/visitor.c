#include "tests/fuzz/visitor.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sodium.h>
#include <sys/stat.h>

#include "hadafs/orders.h"
#include "lwfs/client/client.h"
#include "lwfs/server/server.h"
#include "tests/fuzz/draw.h"
#include "tests/fuzz/fuzz.h"

#define PATIENCE (60 * NS_PER_SECOND)
#define REQUESTS_MAX 48

static char scratch[PATH_MAX];
static struct server *server;
static struct backend *served;
static void (*close_served)(struct backend *);
static struct client_settings settings;
static struct client owner, visitor;
static struct stat outside, secret;
static char answer[IO_MAX];

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int kind,
		      UNUSED struct FTW *place)
{
	return remove(path);
}

static void finish(void)
{
	client_destroy(&visitor);
	client_destroy(&owner);
	REQUIRE(server_stop(server) == 0);
	close_served(served);
	REQUIRE(nftw(scratch, remove_one, 16, FTW_DEPTH | FTW_PHYS) == 0);
}

const char *scratch_make(void)
{
	snprintf(scratch, sizeof(scratch), "%s/spillway-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	umask(0);
	REQUIRE(sodium_init() >= 0 && mkdtemp(scratch) && chmod(scratch, 0755) == 0);

	struct path directory = path_format("%s/outside", scratch);

	REQUIRE(mkdir(directory.text, 0777) == 0);

	AUTO_CLOSE int fd = creat(path_format("%s/secret", directory.text).text, 0666);

	REQUIRE(fstat(fd, &secret) == 0 && stat(directory.text, &outside) == 0);
	return scratch;
}

static bool is_untouched(const char *name, const struct stat *before)
{
	struct stat now;

	return stat(path_format("%s/%s", scratch, name).text, &now) == 0 &&
	       memcmp(&now.st_ctim, &before->st_ctim, sizeof(now.st_ctim)) == 0;
}

static int get_ticket(struct client *client, struct ticket *ticket, UNUSED struct waiter *waiter)
{
	struct credential user = {.uid = geteuid(), .gid = getegid()};

	if (client == &visitor && user.uid == 0)
		user.uid = user.gid = NOBODY;
	ticket_issue(&(struct key){0}, &user, time(NULL), ticket);
	return 0;
}

static int ask(struct client *client, const struct request *request, struct reply *reply)
{
	struct waiter waiter = waiter_for(PATIENCE);

	*reply = (struct reply){.data = answer};

	int error = client_call(client, request, reply, &waiter);

	REQUIRE(error != -ENOTCONN && error != -ETIMEDOUT && client->channels[0]->link);
	return error;
}

#define MUST(reply, ...) REQUIRE(ask(&owner, &(struct request){.op = __VA_ARGS__}, reply) == 0)

/* Finds some entry, and returns its type, or 0 if there is none. */
static uint32_t find_entry(struct file_ref directory, char name[NAME_MAX + 1])
{
	struct entry entry = {0};
	struct reply reply;
	uint32_t type = 0;

	MUST(&reply, OP_OPEN, .flags = OPEN_READ | OPEN_DIRECTORY, .file = directory);

	uint64_t token = reply.token;

	do {
		MUST(&reply, OP_READDIR, .token = token, .offset = entry.cookie, .length = 4096);
		for (struct wire wire = wire_over(answer, reply.data_length);
		     !type && wire_left(&wire);) {
			REQUIRE(entry_get(&wire, &entry) == 0);
			type = entry.name[0] == '.' ? 0 : entry.type;
			snprintf(name, NAME_MAX + 1, "%s", entry.name);
		}
	} while (!type && reply.data_length);
	MUST(&reply, OP_CLOSE, .token = token);
	return type;
}

/* NOLINTNEXTLINE(misc-no-recursion): an input can't build deeper than it has requests */
static void empty_out(struct file_ref directory)
{
	char name[NAME_MAX + 1];
	struct reply reply;

	MUST(&reply, OP_SETATTR, .flags = SET_MODE, .file = directory, .attr.mode = 0777);
	for (uint32_t type; (type = find_entry(directory, name));) {
		if (S_ISDIR(type)) {
			MUST(&reply, OP_LOOKUP, .file = directory, .name = name);
			empty_out((struct file_ref){.id = reply.attr.id});
		}
		MUST(&reply, S_ISDIR(type) ? OP_RMDIR : OP_UNLINK, .file = directory, .name = name);
	}
}

void visitor_start(struct backend *backend, const char *export, void (*close)(struct backend *))
{
	log_set_level(LOG_LEVEL_ERROR);
	signal(SIGPIPE, SIG_IGN);
	spin_set_limit(0);
	served = backend;
	close_served = close;
	settings = (struct client_settings){.export = export, .get_ticket = get_ticket};
	REQUIRE(address_of_path(path_format("%s/socket", scratch).text, &settings.address) == 0);
	REQUIRE(server_start(
			&(struct server_settings){.export = export, .lease = 3600, .threads = 2},
			backend, &server) == 0);
	REQUIRE(server_listen(server, &settings.address) == 0);
	client_init(&owner, &settings, "");
	client_init(&visitor, &settings, "fuzz");
	atexit(finish);
	empty_out((struct file_ref){.path = ""});
}

/* These would fill the disk, or are an administrator's ways to end the service. */
static bool is_ruinous(const struct request *request)
{
	return ((request->op == OP_FALLOCATE || request->op == OP_COPY) &&
		request->length > IO_MAX) ||
	       (request->op == OP_MANAGE && request->flags == ORDER_PROPOSE) ||
	       request->op == OP_DRAIN;
}

void visitor_run(const uint8_t *data, size_t size)
{
	struct drawing drawing = {.input = wire_over(data, size)};
	uint64_t tokens[REQUESTS_MAX] = {0};
	struct request request;
	struct reply reply;

	for (size_t i = 0; i < REQUESTS_MAX && wire_left(&drawing.input) && !drawing.input.failed;
	     i++) {
		if (!draw_request(&drawing, &request) || is_ruinous(&request) ||
		    ask(&visitor, &request, &reply))
			continue;
		REQUIRE(reply.attr.id.ino != secret.st_ino && reply.attr.id.ino != outside.st_ino);
		drawing_learn(&drawing, &reply);
		tokens[i] = reply.token;
	}
	for (size_t i = 0; i < REQUESTS_MAX; i++)
		if (tokens[i])
			ask(&visitor, &(struct request){.op = OP_CLOSE, .token = tokens[i]},
			    &reply);
	empty_out((struct file_ref){.path = ""});
	REQUIRE(is_untouched("outside", &outside) && is_untouched("outside/secret", &secret));
	server_tidy(server);
}
