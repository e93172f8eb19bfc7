#include "hadafs/client/bridge.h"

#include <errno.h>
#include <sodium.h>

#include "core/setup/nearest.h"
#include "core/setup/resolve.h"
#include "lwfs/client/identity.h"
#include "lwfs/client/status.h"

#define ONE_SERVER_LIMIT (4 * NS_PER_SECOND)
#define ALL_SERVERS_LIMIT (12 * NS_PER_SECOND)

static int get_ticket(struct client *client, struct ticket *ticket, struct waiter *waiter)
{
	struct bridge *bridge = container_of(client, struct bridge, client);
	int error = bridge->config->cluster.acts_for
			    ? -ENOKEY
			    : ticket_from_server(&bridge->issuer, ticket, waiter);

	if (!error || error == -EINTR)
		return error;
	return ticket_of_self(&bridge->config->cluster, ticket, NULL) == 0 ? 0
	       : bridge->issuer.length					   ? error
									   : -ENOKEY;
}

static void note_outcome(struct client *client, int error)
{
	struct bridge *bridge = container_of(client, struct bridge, client);

	bridge->last_outcome = error;
	bridge->away_since = error ? bridge->away_since ?: clock_now() : 0;
}

static bool is_out_of_patience(struct waiter *waiter)
{
	const struct bridge *bridge = container_of(waiter, struct bridge_waiter, waiter)->bridge;
	uint64_t since = bridge->away_since;

	return since && bridge->patience && clock_now() - since >= bridge->patience * NS_PER_SECOND;
}

struct bridge_waiter bridge_waiter(struct bridge *bridge, bool heeds_signals)
{
	return (struct bridge_waiter){
		.waiter = {.interrupted = is_out_of_patience, .heeds_signals = heeds_signals},
		.bridge = bridge,
	};
}

/* Giving up on the others would lose accepted writes, or leave a lock in doubt. */
static bool may_be_interrupted(enum op op)
{
	return op != OP_WRITE_STAGED && op != OP_LOCK && op != OP_FLOCK && op != OP_CLOSE;
}

int bridge_call(struct bridge *bridge, const struct request *request, struct reply *reply)
{
	struct bridge_waiter wait = bridge_waiter(bridge, may_be_interrupted(request->op));
	int error = client_call(&bridge->client, request, reply, &wait.waiter);

	return error == -EINTR && !wait.waiter.signalled ? -EIO : error;
}

static bool is_hadafs(const struct bridge *bridge)
{
	return bridge->service == hadafs_service(bridge->config);
}

static const char *daemon_of(const struct bridge *bridge)
{
	return is_hadafs(bridge) ? "hadafsd" : "lwfsd";
}

/* Whether server `index` gives tickets on this machine. If so, `address` is its socket's. */
static bool answers_locally(const struct bridge *bridge, size_t index, struct address *address)
{
	struct waiter waiter = waiter_for(ONE_SERVER_LIMIT);
	struct link *link;

	if (address_of_path(server_socket_path(bridge->config, daemon_of(bridge), index).text,
			    address))
		return false;

	int error = link_connect(address, false, &waiter, &link);

	if (!error)
		link->ops->close(link);
	return !error || error == -EAGAIN;
}

/* Moves `*first` on to a server that runs on this machine, or else checks that the key will do. */
static int find_issuer(struct bridge *bridge, size_t *first, struct problem *problem)
{
	const struct config *config = bridge->config;
	size_t count = bridge->service->servers.count;
	struct problem cause = {""};
	struct ticket ticket;

	for (size_t i = 0; i < count; i++, *first = (*first + 1) % count)
		if (answers_locally(bridge, *first, &bridge->issuer))
			return 0;
	bridge->issuer.length = 0;
	if (ticket_of_self(&config->cluster, &ticket, &cause) == 0)
		return 0;
	return problem_set(problem, -ENOKEY,
			   "no ticket for %s %s: no %s on this node answers in %s, and %s",
			   is_hadafs(bridge) ? "group" : "export", bridge->settings.export,
			   daemon_of(bridge), config->cluster.run_dir, cause.text);
}

static int explain(const struct bridge *bridge, const struct host *host, int error,
		   struct problem *problem)
{
	const struct config *config = bridge->config;

	if (error == -EKEYREJECTED)
		return explain_refused_ticket(&config->cluster, host_label(host).text, problem);
	if (error == -ENOENT && !is_hadafs(bridge))
		return problem_set(problem, -ENODEV,
				   "%s does not export %s; check [lwfs] export and servers in %s",
				   host_label(host).text, config->lwfs.export, config->path);
	if (error == -ENOENT)
		return problem_set(problem, -ENODEV,
				   "%s is not in group %s; check [hadafs] group and servers in %s",
				   host_label(host).text, config->hadafs.group, config->path);
	if (error == -EPROTONOSUPPORT)
		return problem_set(problem, error,
				   "%s speaks another protocol version; upgrade the older side",
				   host_label(host).text);
	return explain_dial_failure(host, error, 0, problem);
}

static int try_server(struct bridge *bridge, const struct host *host, bool by_socket,
		      struct problem *problem)
{
	struct waiter waiter = waiter_for(ONE_SERVER_LIMIT);
	int error = by_socket ? 0 : host_resolve(host, &bridge->settings.address, problem);

	if (error)
		return error;
	if (by_socket)
		bridge->settings.address = bridge->issuer;
	bridge->may_borrow =
		by_socket && is_hadafs(bridge) && bridge->config->hadafs.pass_descriptors;
	bridge->last_outcome = 0;
	error = client_keep_alive(&bridge->client, &waiter);
	if (error && bridge->last_outcome == -ENOENT)
		snprintf(bridge->their_group, sizeof(bridge->their_group), "%.*s", CONFIG_GROUP_MAX,
			 bridge->client.channels[0]->scratch);
	return error ? explain(bridge, host, bridge->last_outcome ?: error, problem) : 0;
}

static int choose_transport(bool *by_socket, struct problem *problem)
{
	const char *name = secure_getenv("HADAFS_TRANSPORT") ?: "";

	*by_socket = !*name || strcasecmp(name, "auto") == 0;
	if (*by_socket || strcasecmp(name, "tcp") == 0)
		return 0;
	return problem_set(problem, -EINVAL, "HADAFS_TRANSPORT is \"%s\"; use auto or tcp", name);
}

static int connect_nearest(struct bridge *bridge, struct problem *problem)
{
	const struct hostlist *servers = &bridge->service->servers;
	size_t first = server_nearest(servers, bridge->config->cluster.node);
	uint64_t deadline = clock_now() + ALL_SERVERS_LIMIT;
	bool by_socket;
	int error = choose_transport(&by_socket, problem) ?: find_issuer(bridge, &first, problem);

	if (error)
		return error;
	error = try_server(bridge, &servers->hosts[first], by_socket && bridge->issuer.length,
			   problem);
	for (size_t i = 1; error && i < servers->count && clock_now() < deadline; i++)
		if (!try_server(bridge, &servers->hosts[(first + i) % servers->count], false, NULL))
			return 0;
	return error;
}

static const char *own_job(void)
{
	const char *name = getenv("SPILLWAY_JOB");

	return name && *name ? name : getenv("SLURM_JOB_ID") ?: "";
}

static int prepare(struct bridge *bridge, const struct config *config, const char *export,
		   struct problem *problem)
{
	if (!bridge->service->servers.count || !export)
		return problem_set(problem, -EINVAL, "%s: [%s] has no \"%s\"; add it", config->path,
				   is_hadafs(bridge) ? "hadafs" : "lwfs",
				   export ? "servers" : "export");
	if (sodium_init() < 0)
		return problem_set(problem, -EIO, "libsodium cannot start; check /dev/urandom");
	bridge->config = config;
	bridge->settings = (struct client_settings){
		.export = export,
		.guest = true,
		.patient = true,
		.get_ticket = get_ticket,
		.on_connect = note_outcome,
	};
	client_init(&bridge->client, &bridge->settings, own_job());
	return 0;
}

static int prepare_hadafs(struct bridge *bridge, const struct config *config,
			  struct problem *problem)
{
	bridge->service = hadafs_service(config);
	bridge->patience = config->hadafs.patience;
	return prepare(bridge, config, config->hadafs.group, problem);
}

static int connect_or_close(struct bridge *bridge, struct problem *problem)
{
	int error = connect_nearest(bridge, problem);

	if (error)
		bridge_close(bridge);
	return error;
}

int bridge_open(struct bridge *bridge, const struct config *config, struct problem *problem)
{
	return prepare_hadafs(bridge, config, problem) ?: connect_or_close(bridge, problem);
}

int bridge_open_at(struct bridge *bridge, const struct config *config, size_t index,
		   struct problem *problem)
{
	return bridge_open_server(bridge, config, hadafs_service(config), index, problem);
}

int bridge_open_server(struct bridge *bridge, const struct config *config,
		       const struct service_config *service, size_t index, struct problem *problem)
{
	const struct hostlist *servers = &service->servers;
	size_t issuer = index;

	if (index >= servers->count)
		return problem_set(problem, -ENXIO, "%s lacks it; copy the servers' list there",
				   config->path);
	bridge->service = service;

	int error = service == hadafs_service(config)
			    ? prepare_hadafs(bridge, config, problem)
			    : prepare(bridge, config, config->lwfs.export, problem);

	error = error ?: find_issuer(bridge, &issuer, problem);
	if (!error && (error = try_server(bridge, &servers->hosts[index], false, problem)))
		bridge_close(bridge);
	return error;
}

int bridge_open_lwfs(struct bridge *bridge, const struct config *config, struct problem *problem)
{
	bridge->service = lwfs_service(config);
	bridge->patience = 0;
	return prepare(bridge, config, config->lwfs.export, problem)
		       ?: connect_or_close(bridge, problem);
}

void bridge_close(struct bridge *bridge)
{
	client_destroy(&bridge->client);
}

void bridge_renew(struct bridge *bridge)
{
	char job[JOB_NAME_SIZE];

	memcpy(job, bridge->client.job, sizeof(job));
	client_destroy(&bridge->client);
	client_init(&bridge->client, &bridge->settings, job);
}
