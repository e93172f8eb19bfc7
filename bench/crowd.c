/*
 * crowd CONFIG COUNT: logs so many clients of a hundred users in to lwfsd-0, each with a session
 * and a connection of its own. Each writes 64 KiB and reads them back, which touches all that a
 * server keeps for a connection. It then prints the seconds that the logins took, and holds the
 * connections until its input ends. It fails if the server has dropped any by then.
 */
#include <errno.h>
#include <sodium.h>
#include <stdio.h>

#include "core/random.h"
#include "core/setup/command.h"
#include "core/setup/daemon.h"
#include "core/setup/issuer.h"
#include "core/setup/resolve.h"
#include "core/setup/size.h"
#include "lwfs/client/dial.h"

#define USERS 100
#define FIRST_UID 70000
#define DATA_SIZE (64 * KIB)

struct crowd {
	struct config config;
	struct issuer issuer;
	struct address address;
	struct waiter waiter;
	struct link **links;
	char scratch[FRAME_BODY_MAX];
	char sent[DATA_SIZE], received[DATA_SIZE];
};

static int log_one_in(struct crowd *crowd, size_t number)
{
	struct credential user = {.uid = FIRST_UID + number % USERS, .gid = FIRST_UID};
	struct login login = {.job = "crowd", .export = crowd->config.lwfs.export};
	struct link **link = &crowd->links[number];
	struct ticket ticket;
	struct hello hello;
	uint64_t incarnation;

	random_fill(&login.session, sizeof(login.session));
	return issuer_issue(&crowd->issuer, &user, &ticket, NULL)
		       ?: dial(&crowd->address, false, &crowd->waiter, link, &hello)
		       ?: log_in(*link, &hello, login, &ticket, crowd->scratch, &crowd->waiter, &incarnation);
}

static int ask(struct crowd *crowd, struct link *link, struct request request, struct reply *reply)
{
	struct frame frame;
	int error = request_encode(&request, crowd->scratch, sizeof(crowd->scratch), &frame);

	error = error ?: link->ops->send(link, &frame, 1, &crowd->waiter);
	error = error ?: link->ops->receive(link, &frame, &crowd->waiter);
	error = error ?: -(int)frame.status;
	error = error ?: reply_decode(&frame, reply);
	if (error || !reply->data_length)
		return error;
	return link->ops->receive_bulk(link, crowd->received, DATA_SIZE, &crowd->waiter);
}

static int work_once(struct crowd *crowd, size_t number)
{
	struct link *link = crowd->links[number];
	struct request request = {.op = OP_CREATE,
				  .flags = OPEN_READ | OPEN_WRITE,
				  .file.path = "",
				  .name = "crowd",
				  .attr.mode = 0666};
	struct reply reply = {0};
	int error = ask(crowd, link, request, &reply);
	struct request write = {.op = OP_WRITE,
				.token = reply.token,
				.data = crowd->sent,
				.data_length = DATA_SIZE};
	struct request read = {.op = OP_READ, .token = reply.token, .length = DATA_SIZE};
	struct request close = {.op = OP_CLOSE, .token = reply.token};

	memset(crowd->sent, (int)number, DATA_SIZE);
	error = error ?: ask(crowd, link, write, &(struct reply){0});
	error = error ?: ask(crowd, link, read, &(struct reply){0});
	error = error ?: ask(crowd, link, close, &(struct reply){0});
	return error ?: memcmp(crowd->sent, crowd->received, DATA_SIZE) != 0 ? -EBADMSG : 0;
}

static int check_alive(struct crowd *crowd, size_t number)
{
	return ask(crowd, crowd->links[number], (struct request){.op = OP_GETATTR, .file.path = ""},
		   &(struct reply){0});
}

static int for_each(struct crowd *crowd, size_t count, int (*step)(struct crowd *, size_t),
		    struct problem *problem)
{
	for (size_t i = 0; i < count; i++) {
		int error = step(crowd, i);

		if (error)
			return problem_set(problem, error, "client %zu: %s", i, strerror(-error));
	}
	return 0;
}

int main(int argc, char **argv)
{
	static struct crowd crowd;
	struct problem problem = {"usage: crowd CONFIG COUNT, with [lwfs] servers in the config"};
	const struct hostlist *servers = &crowd.config.lwfs.service.servers;
	uint64_t count;

	log_start("crowd");
	daemon_raise_file_limit();
	if (argc != 3 || number_parse(argv[2], 1, 1 << 20, &count) || sodium_init() < 0 ||
	    config_load(argv[1], false, &crowd.config, &problem) || !servers->count ||
	    issuer_open(&crowd.issuer, &crowd.config.cluster, NULL, &problem) ||
	    host_resolve(servers->hosts, &crowd.address, &problem))
		return command_fail(&problem);
	crowd.links = calloc(count, sizeof(struct link *));

	uint64_t start = clock_now();

	if (!crowd.links || for_each(&crowd, count, log_one_in, &problem))
		return command_fail(&problem);

	double seconds = (double)(clock_now() - start) / NS_PER_SECOND;

	if (for_each(&crowd, count, work_once, &problem))
		return command_fail(&problem);
	printf("%f\n", seconds);
	fflush(stdout);
	while (getchar() != EOF)
		;
	return for_each(&crowd, count, check_alive, &problem) ? command_fail(&problem) : 0;
}
