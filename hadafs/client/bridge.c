#include "hadafs/client/bridge.h"

#include <errno.h>
#include <sodium.h>

#include "core/pages.h"
#include "core/setup/nearest.h"
#include "core/setup/resolve.h"
#include "lwfs/client/identity.h"
#include "lwfs/client/loan.h"
#include "lwfs/client/placing.h"
#include "lwfs/client/status.h"
#include "lwfs/client/tender.h"

#define ONE_SERVER_LIMIT (4 * NS_PER_SECOND)
#define ALL_SERVERS_LIMIT (12 * NS_PER_SECOND)

/* A server that is asked for a ticket in the place of another may be paused too. */
#define STAND_IN_LIMIT NS_PER_SECOND

struct roaming {
	struct tender tender;
	struct servers servers;
	struct placing placing;
};

static bool is_hadafs(const struct bridge *bridge)
{
	return bridge->service == hadafs_service(bridge->config);
}

static const char *daemon_of(const struct bridge *bridge)
{
	return is_hadafs(bridge) ? "hadafsd" : "lwfsd";
}

static bool seems_well(const struct bridge *bridge, size_t server)
{
	const struct servers *servers = bridge->settings.servers;

	return !servers ||
	       (servers->views[server].state <= SERVER_UP && !servers->views[server].is_draining);
}

static bool ask_stand_ins(const struct bridge *bridge, bool well, struct ticket *ticket)
{
	for (size_t i = 0; i < bridge->service->servers.count; i++) {
		struct waiter waiter = waiter_for(STAND_IN_LIMIT);
		struct address address;

		if (seems_well(bridge, i) == well &&
		    !address_of_path(server_socket_path(bridge->config, daemon_of(bridge), i).text,
				     &address) &&
		    !ticket_from_server(&address, ticket, &waiter))
			return true;
	}
	return false;
}

/* The issuer, if there is one, is the home server. */
static int get_ticket(struct client *client, struct ticket *ticket, struct waiter *waiter)
{
	struct bridge *bridge = container_of(client, struct bridge, client);

	/* A server would vouch for this process's own user. */
	if (bridge->config->cluster.acts_for)
		return ticket_of_self(&bridge->config->cluster, ticket, NULL) ? -ENOKEY : 0;

	int error = seems_well(bridge, client->home)
			    ? ticket_from_server(&bridge->issuer, ticket, waiter)
			    : -ECONNREFUSED;

	if (!error || error == -EINTR)
		return error;
	if (ticket_of_self(&bridge->config->cluster, ticket, NULL) == 0)
		return 0;
	if (!bridge->issuer.length)
		return -ENOKEY;
	return ask_stand_ins(bridge, true, ticket) || ask_stand_ins(bridge, false, ticket) ? 0
											   : error;
}

static void note_outcome(struct client *client, int error)
{
	struct bridge *bridge = container_of(client, struct bridge, client);
	bool is_away = error && error != -EUSERS;

	bridge->last_outcome = error;
	bridge->away_since = is_away ? bridge->away_since ?: clock_now() : 0;
}

static void note_connection(const struct channel *channel, int error)
{
	note_outcome(channel->client, error);
}

/* A request does not even try to connect while its server is silent. */
static void hear_change(struct tender *tender, unsigned server, UNUSED enum server_state former,
			int error)
{
	enum server_state state = tender->servers->views[server].state;

	if (state != SERVER_UNHEARD)
		note_outcome(tender->client, state == SERVER_SILENT ? error : 0);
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

static unsigned pick(struct client *client)
{
	const struct roaming *roaming = container_of(client, struct bridge, client)->roaming;

	return placing_pick(&roaming->placing, &roaming->servers, client->home);
}

static void place(struct bridge *bridge)
{
	if (bridge->roaming && !is_hadafs(bridge))
		placing_renew(&bridge->roaming->placing, &bridge->client, &bridge->service->servers,
			      bridge->client.home, true);
}

/* Giving up on the others would lose accepted writes, or leave a lock in doubt. */
static bool may_be_interrupted(enum op op)
{
	return op != OP_WRITE_STAGED && op != OP_LOCK && op != OP_FLOCK && op != OP_CLOSE;
}

int bridge_call(struct bridge *bridge, const struct request *request, struct reply *reply)
{
	struct bridge_waiter wait = bridge_waiter(bridge, may_be_interrupted(request->op));

	place(bridge);

	int error = client_call(&bridge->client, request, reply, &wait.waiter);

	return error == -EINTR && !wait.waiter.signalled ? -EIO : error;
}

int bridge_call_open(struct bridge *bridge, struct unsynced *unsynced,
		     const struct request *request, struct reply *reply)
{
	int error = bridge_call(bridge, request, reply);

	if (!error)
		unsynced_note_request(unsynced, request);
	return error;
}

int bridge_finish_sync(struct bridge *bridge, const struct sync *sync)
{
	struct bridge_waiter wait = bridge_waiter(bridge, true);

	return sync_finish(&bridge->client, sync, &wait.waiter);
}

unsigned bridge_destination(struct bridge *bridge, uint64_t site)
{
	place(bridge);

	const struct servers *servers = bridge->settings.servers;
	unsigned from = servers ? site_server(servers, site) : NO_SERVER;
	unsigned to = from == NO_SERVER ? from : client_pick(&bridge->client);

	if (to == from || to == NO_SERVER || servers->views[from].state != SERVER_UP ||
	    servers->views[to].state == SERVER_SILENT)
		return NO_SERVER;
	return to;
}

bool bridge_is_local(const struct bridge *bridge, uint64_t site)
{
	const struct servers *servers = bridge->settings.servers;
	unsigned server = servers ? site_server(servers, site) : NO_SERVER;

	return server != NO_SERVER && servers->views[server].address.socket.ss_family == AF_UNIX;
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

static int try_server(struct bridge *bridge, size_t server, struct problem *problem)
{
	const struct host *host = &bridge->service->servers.hosts[server];
	struct roaming *roaming = bridge->roaming;
	struct address *address =
		roaming ? &roaming->servers.views[server].address : &bridge->settings.address;
	struct waiter waiter = waiter_for(ONE_SERVER_LIMIT);
	int error = address->length ? 0 : host_resolve(host, address, problem);

	if (error)
		return error;
	if (roaming)
		tender_meet(&roaming->tender, (unsigned)server);
	bridge->last_outcome = 0;
	error = client_connect(&bridge->client, roaming ? (unsigned)server : 0, &waiter);
	if (error && bridge->last_outcome == -ENOENT)
		snprintf(bridge->their_group, sizeof(bridge->their_group), "%.*s", CONFIG_GROUP_MAX,
			 bridge->client.channels[0]->scratch);
	return error ? explain(bridge, host, bridge->last_outcome ?: error, problem) : 0;
}

/* Where verbs are demanded, a server on this node is spared them only to lend descriptors. */
static int choose_transport(const struct bridge *bridge, bool *by_socket, struct problem *problem)
{
	const struct config *config = bridge->config;
	const char *name = transport_wanted();
	bool is_auto = strcasecmp(name, "auto") == 0;

	*by_socket = is_auto && (config->cluster.transport != TRANSPORT_VERBS ||
				 (is_hadafs(bridge) && config->hadafs.pass_descriptors));
	if (is_auto || strcasecmp(name, "tcp") == 0)
		return 0;
	return problem_set(problem, -EINVAL, "HADAFS_TRANSPORT is \"%s\"; use auto or tcp", name);
}

static int resolve(struct tender *tender, unsigned server, struct address *address)
{
	const struct bridge *bridge = container_of(tender->client, struct bridge, client);

	return host_resolve(&bridge->service->servers.hosts[server], address, NULL);
}

static int start_roaming(struct bridge *bridge, unsigned home, struct problem *problem)
{
	const struct cluster_config *cluster = &bridge->config->cluster;
	size_t count = bridge->service->servers.count;
	const struct tender_settings settings = {
		.export = bridge->settings.export,
		.failover = cluster->failover * NS_PER_SECOND,
		.lease = cluster->lease * NS_PER_SECOND,
		.are_bridges = is_hadafs(bridge),
		.guest = true,
		.resolve = resolve,
		.on_change = hear_change,
	};

	if (count > SERVERS_MAX)
		return problem_set(problem, -E2BIG, "%s lists %zu servers; it may have at most %d",
				   bridge->config->path, count, SERVERS_MAX);

	struct roaming *roaming = bridge->roaming = pages_alloc(sizeof(*roaming));

	if (!roaming)
		return problem_set(problem, -ENOMEM, "out of memory");
	roaming->servers.count = (uint32_t)count;
	roaming->servers.spread = server_spread(count, cluster->node);
	tender_start(&roaming->tender, &settings, &roaming->servers, &bridge->client, home);
	bridge->settings.servers = &roaming->servers;
	bridge->settings.tender = &roaming->tender;
	bridge->settings.pick = pick;
	bridge->client.home = home;
	return 0;
}

static int connect_nearest(struct bridge *bridge, struct problem *problem)
{
	const struct hostlist *servers = &bridge->service->servers;
	size_t first = server_nearest(servers, bridge->config->cluster.node);
	uint64_t deadline = clock_now() + ALL_SERVERS_LIMIT;
	bool by_socket;
	int error = choose_transport(bridge, &by_socket, problem)
			    ?: find_issuer(bridge, &first, problem);

	error = error ?: start_roaming(bridge, (unsigned)first, problem);
	if (error)
		return error;
	if (by_socket)
		bridge->roaming->servers.views[first].address = bridge->issuer;
	bridge->may_borrow = by_socket && bridge->issuer.length && is_hadafs(bridge) &&
			     bridge->config->hadafs.pass_descriptors;
	for (unsigned step = 0; step < servers->count && clock_now() < deadline; step++) {
		unsigned server = servers_choice(&bridge->roaming->servers, (unsigned)first, step);
		int outcome = try_server(bridge, server, step ? NULL : problem);

		if (!outcome)
			return 0;
		tender_pass_over(&bridge->roaming->tender, server, outcome);
		error = error ?: outcome;
	}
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
	bridge->roaming = NULL;
	bridge->settings = (struct client_settings){
		.export = export,
		.guest = true,
		.patient = true,
		.get_ticket = get_ticket,
		.on_connect = note_connection,
	};
	node_name(&config->cluster, bridge->settings.node, sizeof(bridge->settings.node));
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
	if (!error && (error = try_server(bridge, index, problem)))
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
	if (bridge->roaming)
		tender_stop(&bridge->roaming->tender);
	pages_free(bridge->roaming, sizeof(*bridge->roaming));
	bridge->roaming = NULL;
}

void bridge_renew(struct bridge *bridge)
{
	char job[JOB_NAME_SIZE];

	memcpy(job, bridge->client.job, sizeof(job));
	client_destroy(&bridge->client);
	client_init(&bridge->client, &bridge->settings, job);
	if (!bridge->roaming)
		return;
	tender_stop(&bridge->roaming->tender);
	tender_renew(&bridge->roaming->tender);
	bridge->client.home = bridge->roaming->tender.home;
}
