#include "core/setup/schema.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

static const char *const log_level_names[] = {"error", "warning", "info", "debug", NULL};
static const char *const transport_names[] = {"auto", "tcp", "verbs", NULL};
static const char *const initiator_names[] = {"auto", "kernel", "fuse", NULL};
static const char *const consistency_names[] = {"close", "strict", "async", NULL};
static const char *const lwfs_consistency_names[] = {"close", "strict", NULL};

int consistency_parse(const char *text, enum consistency *consistency)
{
	int place = setting_find_word(consistency_names, text);

	if (place < 0)
		return place;
	*consistency = (enum consistency)place;
	return 0;
}

const char *consistency_name(enum consistency consistency)
{
	return consistency_names[consistency];
}

static int read_lwfs_consistency(const struct setting *setting, const struct setting_input *input,
				 void *field, struct problem *problem)
{
	if (!strcasecmp(input->text, consistency_name(CONSISTENCY_ASYNC)))
		return problem_set(problem, -EINVAL,
				   "async is only for HADAFS; use close or strict");
	return setting_choice(setting, input, field, problem);
}

/* A key is named after its field. */
#define SETTING(type, field, reader, ...)                                                          \
	{                                                                                          \
		.key = #field, .read = reader, .offset = offsetof(struct type, field), __VA_ARGS__ \
	}

static const struct setting cluster_settings[] = {
	SETTING(cluster_config, key, setting_path, .fallback = "/etc/spillway/key"),
	SETTING(cluster_config, munge, setting_switch, .fallback = "no"),
	SETTING(cluster_config, munge_socket, setting_path),
	SETTING(cluster_config, run_dir, setting_path, .fallback = "/run/spillway"),
	SETTING(cluster_config, log_dir, setting_path),
	SETTING(cluster_config, state_dir, setting_path, .fallback = "/var/lib/spillway"),
	SETTING(cluster_config, log_level, setting_choice, .fallback = "info",
		.words = log_level_names),
	SETTING(cluster_config, transport, setting_choice, .fallback = "auto",
		.words = transport_names),
	SETTING(cluster_config, node, setting_long, .most = INT_MAX),
	SETTING(cluster_config, lease, setting_unsigned, .fallback = "60", .least = 1,
		.most = 86400),
	SETTING(cluster_config, failover, setting_unsigned, .fallback = "5", .least = 1,
		.most = FAILOVER_MAX),
	SETTING(cluster_config, fuse, setting_switch, .fallback = "yes"),
	SETTING(cluster_config, monitoring, setting_switch, .fallback = "yes"),
	SETTING(cluster_config, metrics, setting_switch, .fallback = "no"),
	SETTING(cluster_config, metrics_token, setting_path),
	SETTING(cluster_config, record_days, setting_unsigned, .fallback = "30", .least = 1,
		.most = 3650),
	SETTING(cluster_config, spin_us, setting_unsigned, .fallback = "100", .most = 1000000),
	SETTING(cluster_config, avoid_unhealthy, setting_switch, .fallback = "yes"),
};

static_assert(!offsetof(struct lwfs_config, service) && !offsetof(struct hadafs_config, service),
	      "an offset in service_config must also be one in its section");

#define TUNING_SETTINGS                                                                            \
	SETTING(service_config, root_squash, setting_switch, .fallback = "yes"),                   \
		SETTING(service_config, threads, setting_unsigned, .fallback = "128", .least = 1,  \
			.most = 4096),                                                             \
		SETTING(service_config, fence_command, setting_text),                              \
		SETTING(service_config, read_ahead, setting_size, .fallback = "4M",                \
			.most = 1024 * MIB)

#define ADMISSION_SETTINGS                                                                         \
	SETTING(service_config, allow, setting_allowed),                                           \
		SETTING(service_config, connections_per_user, setting_unsigned, .least = 1,        \
			.most = INT_MAX)

#define OPEN_FILES_SETTING                                                                         \
	SETTING(service_config, open_files_per_user, setting_unsigned, .least = 1, .most = INT_MAX)

static const struct setting lwfs_settings[] = {
	SETTING(service_config, servers, setting_hosts, .port = LWFS_DEFAULT_PORT),
	SETTING(lwfs_config, export, setting_path),
	SETTING(lwfs_config, read_only, setting_switch, .fallback = "no"),
	SETTING(lwfs_config, forwarder_bandwidth, setting_size, .fallback = "1G", .least = KIB,
		.most = 1024 * 1024 * MIB),
	SETTING(service_config, mount, setting_path),
	SETTING(service_config, consistency, read_lwfs_consistency, .fallback = "close",
		.words = lwfs_consistency_names),
	TUNING_SETTINGS,
	SETTING(service_config, metrics_hosts, setting_hosts,
		.port = LWFS_DEFAULT_PORT + METRICS_PORT_OFFSET),
	ADMISSION_SETTINGS,
	OPEN_FILES_SETTING,
};

static const struct setting lwfsd_settings[] = {
	SETTING(server_config, listen, setting_host),
	SETTING(server_config, path, setting_path),
};

static const struct setting hadafs_settings[] = {
	SETTING(service_config, servers, setting_hosts, .port = HADAFS_DEFAULT_PORT),
	SETTING(service_config, metrics_hosts, setting_hosts,
		.port = HADAFS_DEFAULT_PORT + METRICS_PORT_OFFSET),
	SETTING(hadafs_config, mesh, setting_hosts, .port = HADAFS_DEFAULT_PORT + 1),
	SETTING(hadafs_config, group, setting_name, .fallback = "default",
		.most = CONFIG_GROUP_MAX),
	SETTING(hadafs_config, store, setting_path),
	SETTING(service_config, mount, setting_path),
	SETTING(service_config, consistency, setting_choice, .fallback = "close",
		.words = consistency_names),
	TUNING_SETTINGS,
	ADMISSION_SETTINGS,
	OPEN_FILES_SETTING,
	SETTING(hadafs_config, patience, setting_unsigned, .fallback = "30", .least = 1,
		.most = 86400),
	SETTING(hadafs_config, pass_descriptors, setting_switch, .fallback = "no"),
};

static const struct setting hadafsd_settings[] = {
	SETTING(server_config, listen, setting_host),
	SETTING(server_config, store, setting_path),
};

static_assert(!offsetof(struct rofs_config, service), "as in [lwfs] and [hadafs]");

static const struct setting rofs_settings[] = {
	SETTING(service_config, servers, setting_hosts, .port = ROFS_DEFAULT_PORT),
	SETTING(service_config, metrics_hosts, setting_hosts,
		.port = ROFS_DEFAULT_PORT + METRICS_PORT_OFFSET),
	SETTING(rofs_config, store, setting_path),
	SETTING(rofs_config, sources, setting_path),
	SETTING(service_config, mount, setting_path),
	SETTING(service_config, root_squash, setting_switch, .fallback = "yes"),
	ADMISSION_SETTINGS,
	SETTING(rofs_config, builds, setting_unsigned, .fallback = "8", .least = 1, .most = 1024),
	SETTING(rofs_config, images_per_user, setting_unsigned, .fallback = "256", .most = INT_MAX),
	SETTING(rofs_config, space_per_user, setting_size, .fallback = "256G", .most = INT64_MAX),
	SETTING(rofs_config, allow_initiators, setting_text),
	SETTING(rofs_config, initiator, setting_choice, .fallback = "auto",
		.words = initiator_names),
	SETTING(service_config, read_ahead, setting_size, .fallback = "8M", .most = 16 * MIB),
	SETTING(rofs_config, patience, setting_unsigned, .fallback = "60", .least = 1,
		.most = 86400),
};

static int create_servers(struct service_config *service, const char *path)
{
	if (!service->servers.count)
		return 0;
	service->server = calloc(service->servers.count, sizeof(*service->server));
	if (!service->server)
		return -ENOMEM;
	for (size_t i = 0; i < service->servers.count; i++) {
		service->server[i].listen = service->servers.hosts[i];
		if (path && !(service->server[i].path = strdup(path)))
			return -ENOMEM;
	}
	return 0;
}

static int create_lwfsd(struct config *config)
{
	return create_servers(&config->lwfs.service, config->lwfs.export);
}

static int create_hadafsd(struct config *config)
{
	return create_servers(&config->hadafs.service, config->hadafs.store);
}

static int create_rofsd(struct config *config)
{
	return create_servers(&config->rofs.service, config->rofs.store);
}

struct host hadafs_mesh_host(const struct hadafs_config *hadafs, size_t index)
{
	if (hadafs->mesh.count)
		return hadafs->mesh.hosts[index];
	struct host host = hadafs->service.servers.hosts[index];

	host.port++;
	return host;
}

static bool has_port(const struct hostlist *servers, const struct host *host, unsigned width)
{
	for (const struct host *own = servers->hosts; own < servers->hosts + servers->count; own++)
		if (host->port >= own->port && host->port < own->port + width &&
		    strcmp(host->name, own->name) == 0)
			return true;
	return false;
}

bool metrics_host(const struct config *config, const struct service_config *service, size_t index,
		  struct host *host)
{
	if (!config->cluster.metrics || !config->cluster.monitoring)
		return false;
	if (service->metrics_hosts.count) {
		*host = service->metrics_hosts.hosts[index];
		return true;
	}
	*host = service->servers.hosts[index];
	host->port += METRICS_PORT_OFFSET;
	host->transport = TRANSPORT_TCP;
	return host->port >= METRICS_PORT_OFFSET &&
	       !has_port(&lwfs_service(config)->servers, host, 1) &&
	       !has_port(&hadafs_service(config)->servers, host,
			 config->hadafs.mesh.count ? 1 : 2) &&
	       !has_port(&config->hadafs.mesh, host, 1) &&
	       !has_port(&rofs_service(config)->servers, host, 1);
}

static int check_metrics(const struct service_config *service, const void **culprit,
			 struct problem *problem)
{
	*culprit = &service->metrics_hosts;
	if (!service->metrics_hosts.count || service->metrics_hosts.count == service->servers.count)
		return 0;
	return problem_set(
		problem, -EINVAL,
		"\"metrics_hosts\" lists %zu and \"servers\" %zu; give one host for each "
		"server, in the same order",
		service->metrics_hosts.count, service->servers.count);
}

struct path server_socket_path(const struct config *config, const char *name, size_t index)
{
	return path_format("%s/%s-%zu.sock", config->cluster.run_dir, name, index);
}

static int check_mesh_ports(const struct hadafs_config *hadafs, struct problem *problem)
{
	const struct hostlist *servers = &hadafs->service.servers;
	struct hostlist both = {calloc(2 * servers->count, sizeof(struct host)), 0};
	const struct host *twice = NULL;
	int error = both.hosts ? 0 : -ENOMEM;

	for (size_t i = 0; !error && i < servers->count; i++) {
		both.hosts[both.count++] = servers->hosts[i];
		both.hosts[both.count++] = hadafs_mesh_host(hadafs, i);
		if (!both.hosts[both.count - 1].port)
			error = problem_set(problem, -EINVAL,
					    "%s has no next port for the mesh; set \"mesh\"",
					    host_label(&servers->hosts[i]).text);
	}
	error = error ?: hostlist_find_repeat(&both, &twice);
	if (twice)
		error = problem_set(problem, -EINVAL, "%s is both a server and in the mesh; %s",
				    host_label(twice).text,
				    hadafs->mesh.count ? "give each its own host or port"
						       : "set \"mesh\", or leave the port after "
							 "each server's free");
	hostlist_free(&both);
	return error;
}

static int check_mesh(const struct config *config, const void **culprit, struct problem *problem)
{
	const struct hadafs_config *hadafs = &config->hadafs;
	size_t count = hadafs->service.servers.count;

	*culprit = hadafs->mesh.count ? &hadafs->mesh : &hadafs->service.servers;
	if (hadafs->mesh.count && hadafs->mesh.count != count)
		return problem_set(problem, -EINVAL,
				   "\"mesh\" lists %zu and \"servers\" %zu; give one host for each "
				   "server, in the same order",
				   hadafs->mesh.count, count);
	return count ? check_mesh_ports(hadafs, problem) : 0;
}

static int check_lwfs(const struct config *config, const void **culprit, struct problem *problem)
{
	return check_metrics(lwfs_service(config), culprit, problem);
}

static int check_hadafs(const struct config *config, const void **culprit, struct problem *problem)
{
	return check_mesh(config, culprit, problem)
		       ?: check_metrics(hadafs_service(config), culprit, problem);
}

static int check_rofs(const struct config *config, const void **culprit, struct problem *problem)
{
	return check_metrics(rofs_service(config), culprit, problem);
}

static const struct per_server each_lwfsd = {"lwfs", create_lwfsd, check_lwfs};
static const struct per_server each_hadafsd = {"hadafs", create_hadafsd, check_hadafs};
static const struct per_server each_rofsd = {"rofs", create_rofsd, check_rofs};

#define SETTINGS(array) .settings = (array), .setting_count = ARRAY_SIZE(array)

const struct section config_sections[] = {
	{"cluster", SETTINGS(cluster_settings), .offset = offsetof(struct config, cluster)},
	{"lwfs", SETTINGS(lwfs_settings), .offset = offsetof(struct config, lwfs)},
	{"lwfsd-N", SETTINGS(lwfsd_settings), offsetof(struct config, lwfs), &each_lwfsd},
	{"hadafs", SETTINGS(hadafs_settings), .offset = offsetof(struct config, hadafs)},
	{"hadafsd-N", SETTINGS(hadafsd_settings), offsetof(struct config, hadafs), &each_hadafsd},
	{"rofs", SETTINGS(rofs_settings), .offset = offsetof(struct config, rofs)},
	{"rofsd-N", SETTINGS(hadafsd_settings), offsetof(struct config, rofs), &each_rofsd},
	{0},
};
