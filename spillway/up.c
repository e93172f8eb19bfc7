/* spillway up: its options, and the order of its steps. */
#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "core/setup/inifile.h"
#include "core/setup/keyfile.h"
#include "core/setup/path.h"
#include "core/setup/size.h"
#include "rofs/node/mounts.h"
#include "spillway/arguments.h"
#include "spillway/commands.h"
#include "spillway/configure.h"
#include "spillway/daemons.h"
#include "spillway/preload.h"
#include "spillway/revive.h"
#include "spillway/welcome.h"

#define COMMAND "spillway up"

enum {
	OPTION_SERVERS = FIRST_LONG_OPTION,
	OPTION_NODES,
	OPTION_CONSISTENCY,
	OPTION_EXPORT,
	OPTION_TRANSPORT,
	OPTION_ADDRESS,
	OPTION_NO_MOUNT,
};

static const struct option options[] = {
	{"servers", required_argument, NULL, OPTION_SERVERS},
	{"nodes", required_argument, NULL, OPTION_NODES},
	{"consistency", required_argument, NULL, OPTION_CONSISTENCY},
	{"export", required_argument, NULL, OPTION_EXPORT},
	{"transport", required_argument, NULL, OPTION_TRANSPORT},
	{"address", required_argument, NULL, OPTION_ADDRESS},
	{"no-mount", no_argument, NULL, OPTION_NO_MOUNT},
	COMMON_OPTIONS,
};

static const char help[] =
	"Usage: spillway up DIR [OPTION...]\n"
	"Starts a whole cluster on this machine, in DIR, and returns when it is usable.\n"
	"Run again, it restarts whatever has died, on the same ports, and keeps all data.\n"
	"\n"
	"  --servers N         servers of each kind (default 1)\n"
	"  --nodes N           client nodes, each with its own mounts (default 1)\n"
	"  --consistency MODE  close (default), strict, or async: close for LWFS\n"
	"  --export PATH       serve this directory (default DIR/global)\n"
	"  --transport NAME    tcp (default), auto, or verbs with the --address of an RDMA device\n"
	"  --address IP        where the servers listen (default 127.0.0.1)\n"
	"  --no-mount          start only the servers, for programs that have LIBIO\n";

struct request {
	struct wishes wishes;
	char export[PATH_MAX];
	bool no_mount;
};

static int take_count(const char *option, const char *value, size_t most, size_t *count)
{
	uint64_t number;

	if (number_parse(value, 1, most, &number))
		return command_bad_usage(COMMAND, "%s takes a number from 1 to %zu, not \"%s\"",
					 option, most, value);
	*count = number;
	return 0;
}

static int take_consistency(const char *value, struct wishes *wishes)
{
	enum consistency consistency;

	if (consistency_parse(value, &consistency))
		return command_bad_usage(
			COMMAND, "--consistency takes close, strict or async, not \"%s\"", value);
	wishes->consistency = consistency_name(consistency);
	return 0;
}

static int take_transport(const char *value, struct wishes *wishes)
{
	for (enum transport each = TRANSPORT_AUTO; each <= TRANSPORT_VERBS; each++) {
		if (strcasecmp(value, transport_name(each)) == 0) {
			wishes->transport = transport_name(each);
			return 0;
		}
	}
	return command_bad_usage(COMMAND, "--transport takes tcp, verbs or auto, not \"%s\"",
				 value);
}

static int take_address(const char *value, struct wishes *wishes)
{
	struct in6_addr address;

	if (inet_pton(AF_INET, value, &address) != 1 && inet_pton(AF_INET6, value, &address) != 1)
		return command_bad_usage(COMMAND, "--address takes an IP address, not \"%s\"",
					 value);
	wishes->address = value;
	return 0;
}

static int check_name(const char *path, struct problem *problem)
{
	if (inifile_can_hold(path))
		return 0;
	return problem_set(
		problem, -EINVAL,
		"%s has a control character, which a config cannot hold; use another name", path);
}

static int take_export(const char *value, struct request *request)
{
	struct problem problem;

	if (!*value)
		return command_bad_usage(COMMAND, "--export needs a value");
	if (!realpath(path_format("%s/", value).text, request->export)) {
		log_error("cannot export %s: %m; name a directory that exists", value);
		return EXIT_FAILURE;
	}
	request->wishes.export = request->export;
	return check_name(request->export, &problem) ? command_fail(&problem) : 0;
}

static int take_option(void *context, int option, const char *value)
{
	struct request *request = context;
	struct wishes *wishes = &request->wishes;

	switch (option) {
	case OPTION_SERVERS:
		return take_count("--servers", value, CLUSTER_MAX_SERVERS, &wishes->servers);
	case OPTION_NODES:
		return take_count("--nodes", value, CLUSTER_MAX_NODES, &wishes->nodes);
	case OPTION_CONSISTENCY:
		return take_consistency(value, wishes);
	case OPTION_EXPORT:
		return take_export(value, request);
	case OPTION_TRANSPORT:
		return take_transport(value, wishes);
	case OPTION_ADDRESS:
		return take_address(value, wishes);
	default:
		request->no_mount = true;
		return 0;
	}
}

/* Daemons of two users could not share one key, nor stop each other. */
static int check_owner(const struct cluster *cluster, struct problem *problem)
{
	struct stat lock;

	if (fstat(cluster->lock, &lock) || lock.st_uid == geteuid())
		return 0;
	return problem_set(problem, -EPERM,
			   "the cluster in %s belongs to user %u; run this as them",
			   cluster->directory, lock.st_uid);
}

/* Root's export is for every user, as /tmp is. One that is there already is left as it is. */
static int create_export(const struct cluster *cluster, struct problem *problem)
{
	struct path global = cluster_node_path(cluster->directory, 0, "global");
	const char *export = cluster->nodes->lwfs.export;

	if (!export || strcmp(export, global.text) != 0 || !access(export, F_OK))
		return 0;
	if (mkdir(export, 0777) || (geteuid() == 0 && chmod(export, 01777)))
		return problem_set(problem, -errno, "cannot create the export %s: %m", export);
	return 0;
}

/* A server that exported its own mount would wait for itself. */
static int check_export(const struct cluster *cluster, struct problem *problem)
{
	const char *export = cluster->nodes->lwfs.export;

	for (size_t node = 0; export && node < cluster->node_count; node++) {
		for (const struct part *part = parts; part->name; part++) {
			const char *mount = part->service(&cluster->nodes[node])->mount;

			if (mount && part->mounter && path_is_within(export, mount))
				return problem_set(
					problem, -EINVAL,
					"the export %s would be hidden by the mount on %s; "
					"choose another with --export",
					export, mount);
		}
	}
	return 0;
}

/* In root's cluster every user may mount an image, each in a directory of its own. */
static void prepare_for_images(const struct cluster *cluster)
{
	const char *run_dir = cluster->nodes->cluster.run_dir;

	for (size_t node = 0; node < cluster->node_count; node++) {
		const char *mount = cluster->nodes[node].rofs.service.mount;

		if (mount && !mkdir(mount, 0777) && geteuid() == 0)
			chmod(mount, 01777);
	}
	mounts_prepare(run_dir);
	mounts_sweep_all(run_dir);
}

static int prepare(struct cluster *cluster, const struct request *request, struct problem *problem)
{
	const char *directory = cluster->directory;
	int error = check_name(directory, problem);

	if (!error)
		error = check_owner(cluster, problem);
	if (!error)
		error = configure(directory, &request->wishes, daemons_are_running(directory),
				  problem);
	if (!error)
		error = cluster_load(cluster, problem);
	if (!error)
		error = check_export(cluster, problem);
	if (!error)
		error = create_export(cluster, problem);
	if (!error && cluster->nodes->hadafs.service.servers.count)
		error = make_directories(cluster_node_path(directory, 0, CLUSTER_STORES).text,
					 problem);
	if (!error && access(cluster->nodes->cluster.key, F_OK))
		error = keyfile_create(cluster->nodes->cluster.key, problem);
	if (!error && cluster->nodes->rofs.service.servers.count)
		prepare_for_images(cluster);
	return error ? error : preload_remove(problem);
}

/* So that `spillway status` doesn't miss mounts that nobody asked for. */
static int note_no_mount(const struct config *config, bool no_mount, struct problem *problem)
{
	struct path path = cluster_no_mount_path(config);

	if (no_mount)
		return replace_file(path.text, "", problem);
	unlink(path.text);
	return 0;
}

static int start(const struct cluster *cluster, bool no_mount, struct problem *problem)
{
	struct roster roster;
	int error = roster_create(&roster, cluster->nodes, cluster->node_count, problem);
	size_t count = no_mount ? roster.server_count : roster.count;

	if (!error)
		error = note_no_mount(cluster->nodes, no_mount, problem);
	if (!error)
		error = revive(&roster, count, cluster_node_path(cluster->directory, 0, "log").text,
			       problem);
	if (!error)
		welcome(cluster->directory, &roster, count);
	roster_free(&roster);
	return error;
}

int command_up(int argc, char **argv, const char *config)
{
	static const struct syntax syntax = {COMMAND, help, options, OPERANDS_DIRECTORY,
					     take_option};
	struct arguments arguments = {.config = config};
	struct request request = {0};
	struct cluster cluster;
	struct problem problem;

	if (!arguments_parse(&syntax, argc, argv, &request, &arguments))
		return arguments.status;
	const char *directory = arguments.operands[0];

	if (cluster_check_option(COMMAND, directory, arguments.config))
		return EXIT_USAGE;
	if (check_name(directory, &problem))
		return command_fail(&problem);
	if (geteuid() == 0)
		umask(022);	  /* every user must be able to read the configs */
	signal(SIGCHLD, SIG_DFL); /* if it came ignored, no child could be waited for */
	int error = cluster_open(&cluster, directory, true, &problem);

	if (!error)
		error = prepare(&cluster, &request, &problem);
	if (!error)
		error = start(&cluster, request.no_mount || !cluster.nodes->cluster.fuse, &problem);
	cluster_close(&cluster);
	return error ? command_fail(&problem) : command_finish(EXIT_SUCCESS);
}
