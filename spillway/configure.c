/*
 * DIR/spillway.conf starts as a model, and is the user's from then on: only a line that an option
 * names is ever changed.
 */
#include "spillway/configure.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "core/setup/inifile.h"
#include "core/setup/log.h"
#include "spillway/edit.h"
#include "spillway/node_config.h"
#include "spillway/parts.h"
#include "spillway/ports.h"

#define DEFAULT_ADDRESS "127.0.0.1"

static const char model[] =
	"# A Spillway cluster on one machine, and a model for a real one: see spillway.conf(5).\n"
	"# 'spillway up' keeps your changes. They take effect after 'spillway down' and 'up'.\n"
	"\n"
	"[cluster]\n"
	"# The same secret on every node, in a file that only its owner can read.\n"
	"key = /etc/spillway/key\n"
	"# With yes, only servers need that key: MUNGE vouches for users on the other nodes.\n"
	"#munge = no\n"
	"#munge_socket = /run/munge/munge.socket.2\n"
	"# Pid files and the servers' Unix sockets.\n"
	"run_dir = /run/spillway\n"
	"# Without this, daemons log to stderr and mounts to syslog.\n"
	"log_dir = /var/log/spillway\n"
	"# What servers keep over a restart, such as the records of jobs.\n"
	"state_dir = /var/lib/spillway\n"
	"# error, warning, info or debug.\n"
	"#log_level = info\n"
	"# tcp, verbs, or auto: verbs where both ends have them.\n"
	"transport = tcp\n"
	"# With no, this node mounts nothing, and LIBIO serves the mount paths by itself.\n"
	"#fuse = yes\n"
	"# Node K starts on server K mod N. Without this, the host name decides.\n"
	"node = 0\n"
	"# Seconds that a client's open files and locks outlive its last sign of life.\n"
	"#lease = 60\n"
	"# Seconds after which a client leaves a server that does not answer.\n"
	"#failover = 5\n"
	"# Microseconds that a thread polls for the next message before it sleeps.\n"
	"#spin_us = 100\n"
	"# Whether servers count what each job does, for top, report and the metrics.\n"
	"#monitoring = yes\n"
	"# Whether each server serves /metrics to Prometheus, on its own port plus 2.\n"
	"metrics = yes\n"
	"# A file with the bearer token that a scraper elsewhere needs for series by job.\n"
	"#metrics_token = /etc/spillway/metrics-token\n"
	"# Days that 'spillway report' remembers a job.\n"
	"#record_days = 30\n"
	"# Whether new work keeps off servers that are slow, failing or nearly full.\n"
	"#avoid_unhealthy = yes\n"
	"\n"
	"[lwfs]\n"
	"# The forwarding servers, from lwfsd-0 on. A real cluster might have fwd[01-16].\n"
	"servers = " DEFAULT_ADDRESS "\n"
	"# The directory that they serve: the global file system.\n"
	"export = /lustre\n"
	"# \"metrics_hosts = HOSTS\" gives them other addresses for /metrics, one each.\n"
	"# What one forwarder can carry a second, for 'spillway assign --auto'.\n"
	"#forwarder_bandwidth = 1G\n"
	"# Where this node mounts it.\n"
	"mount = /lwfs\n"
	"# close: other nodes see a write after close, fsync or unlock. strict: at once.\n"
	"consistency = close\n"
	"# Whether root on a node acts as nobody.\n"
	"root_squash = no\n"
	"# The hosts and networks that may log in. Without this, all that can reach a server.\n"
	"#allow = 127.0.0.1, 10.1.0.0/16\n"
	"#read_only = no\n"
	"# What one user may hold on one server.\n"
	"#connections_per_user = 16384\n"
	"#open_files_per_user = 65536\n"
	"# The most requests that a server runs at once.\n"
	"#threads = 128\n"
	"# How far ahead a sequential reader is fetched for.\n"
	"#read_ahead = 4M\n"
	"# Stops the silent server on host $1 for sure, before its clients go to another.\n"
	"#fence_command = /usr/local/sbin/power-off $1\n"
	"\n"
	"# What differs on one server goes in a section of its own.\n"
	"#[lwfsd-0]\n"
	"#listen = 0.0.0.0\n"
	"#path = /mnt/lustre\n"
	"\n"
	"[hadafs]\n"
	"# The burst buffer's servers, from hadafsd-0 on. Keep their number and their order.\n"
	"servers = " DEFAULT_ADDRESS "\n"
	"# They reach each other on the port after their own, unless a line such as\n"
	"# \"mesh = bb[01-16]-ib\" says otherwise.\n"
	"# The name that nodes mount.\n"
	"group = default\n"
	"# Where a server keeps its names and data, unless its own section says otherwise.\n"
	"store = /ssd/hadafs\n"
	"mount = /hadafs\n"
	"# close, strict or async.\n"
	"consistency = close\n"
	"root_squash = no\n"
	"# Seconds that a call waits for a server that is away, before it gives EIO.\n"
	"#patience = 30\n"
	"# Whether programs on a server's own node use its SSD directly. They could overfill it.\n"
	"pass_descriptors = yes\n"
	"#threads = 128\n"
	"#read_ahead = 4M\n"
	"\n"
	"[rofs]\n"
	"# The image servers, from rofsd-0 on. Each keeps a copy of every image.\n"
	"servers = " DEFAULT_ADDRESS "\n"
	"store = /ssd/rofs\n"
	"# Images are built from directories under this. Without it, under [lwfs] export.\n"
	"sources = /\n"
	"# 'rofs mount' puts each image in a directory here.\n"
	"mount = /rofs\n"
	"root_squash = no\n"
	"# Who may connect. Without these, anyone who can reach a server.\n"
	"#allow = 127.0.0.1, 10.1.0.0/16\n"
	"#allow_initiators = iqn.2026-01.io.spillway.node:*\n"
	"# Builds that a server runs at once, and what one user may keep.\n"
	"#builds = 8\n"
	"#images_per_user = 256\n"
	"#space_per_user = 256G\n"
	"# auto, kernel or fuse.\n"
	"#initiator = auto\n"
	"# Seconds that a read waits while no server answers, before it gives EIO.\n"
	"#patience = 60\n";

/* The main config, while it is being changed. */
struct draft {
	const char *directory;
	char *text;
	bool is_new;
	struct config before;
	struct ports ports;
	struct problem caveat;	/* a wish that is only partly met, if there is one */
	const char *changed_by; /* the last option that made a difference, if any did */
	int error;		/* the first; after it, every step does nothing */
	struct problem *problem;
};

static void set(struct draft *draft, const char *section, const char *key, const char *value)
{
	if (!draft->error)
		draft->error = edit_config(&draft->text, section, key, value, draft->problem);
}

static void set_path(struct draft *draft, const char *section, const char *key, const char *name)
{
	set(draft, section, key, cluster_node_path(draft->directory, 0, name).text);
}

static void start_from_model(struct draft *draft)
{
	draft->text = strdup(model);
	if (!draft->text)
		draft->error = problem_set(draft->problem, -ENOMEM, "out of memory");
	set_path(draft, "cluster", "key", "key");
	set_path(draft, "cluster", "run_dir", "run");
	set_path(draft, "cluster", "log_dir", "log");
	set_path(draft, "cluster", "state_dir", "state");
	set_path(draft, "lwfs", "export", "global");
	for (const struct part *part = parts; part->name; part++) {
		set_path(draft, part->name, "mount", part->name);
		if (part->stores)
			set(draft, part->name, "store",
			    cluster_store_path(draft->directory, part->stores, 0).text);
	}
}

static void start_draft(struct draft *draft, const char *path)
{
	size_t size = 0;

	draft->is_new = !cluster_count_nodes(draft->directory);
	if (draft->is_new)
		start_from_model(draft);
	else
		draft->error = inifile_read(path, &draft->text, &size, draft->problem);
	if (draft->error)
		return;
	draft->error = config_parse(path, draft->text, draft->is_new ? strlen(draft->text) : size,
				    &draft->before, draft->problem);
	if (!draft->error)
		draft->error =
			cluster_check_config(draft->directory, &draft->before, draft->problem);
}

static void set_servers(struct draft *draft, const struct part *part, const struct host *hosts,
			size_t count)
{
	AUTO_FREE char *list = calloc(count, sizeof(struct host_label) + strlen(", "));
	char *end = list;

	if (!list) {
		draft->error = problem_set(draft->problem, -ENOMEM, "out of memory");
		return;
	}
	for (size_t i = 0; i < count; i++)
		end = stpcpy(stpcpy(end, i ? ", " : ""), host_label(&hosts[i]).text);
	set(draft, part->name, "servers", list);
}

/* Server 0 has the part's own store, and each further one a section that names another. */
static void set_stores(struct draft *draft, const struct part *part, size_t old_count, size_t count)
{
	for (size_t i = max(min(old_count, count), (size_t)1); i < max(old_count, count); i++) {
		struct path section = path_format("%s-%zu", part->server, i);

		if (i < count)
			set(draft, section.text, "store",
			    cluster_store_path(draft->directory, part->stores, i).text);
		else if (!draft->error)
			draft->error =
				edit_drop_section(&draft->text, section.text, draft->problem);
	}
}

/* The first store that a server has made, or NULL. */
static const char *find_store(const struct service_config *service)
{
	for (size_t i = 0; i < service->servers.count; i++)
		if (service->server[i].store && !access(service->server[i].store, F_OK))
			return service->server[i].store;
	return NULL;
}

/* A group's names are spread over a fixed number of servers. */
static size_t count_servers(struct draft *draft, const struct part *part, size_t wanted)
{
	const struct service_config *service = part->service(&draft->before);
	size_t count = service->servers.count;
	const char *store = part->is_spread && !draft->is_new ? find_store(service) : NULL;

	if (!wanted || wanted == count || !store)
		return wanted ?: count;
	problem_set(
		&draft->caveat, 0,
		"[%s] keeps its %zu server%s, for which %s was made; to start it empty with %zu, "
		"take the cluster down and remove the stores",
		part->name, count, count == 1 ? "" : "s", store, wanted);
	return count;
}

/* A server that keeps its address keeps its port. */
static void plan_servers(struct draft *draft, const struct part *part, const struct wishes *wishes)
{
	const struct hostlist *old = &part->service(&draft->before)->servers;
	size_t old_count = draft->is_new ? 0 : old->count;
	size_t count = count_servers(draft, part, wishes->servers) ?: 1;
	const char *option = count != old_count ? "--servers" : NULL;
	AUTO_FREE struct host *hosts = calloc(count, sizeof(*hosts));

	if (!hosts)
		draft->error = problem_set(draft->problem, -ENOMEM, "out of memory");
	for (size_t i = 0; hosts && !draft->error && i < count; i++) {
		const char *usual =
			old_count ? old->hosts[min(i, old_count - 1)].name : DEFAULT_ADDRESS;
		const char *name = wishes->address ?: usual;

		if (i < old_count && !strcmp(name, usual)) {
			hosts[i] = old->hosts[i];
			continue;
		}
		option = option ?: "--address";
		snprintf(hosts[i].name, sizeof(hosts[i].name), "%s", name);
		draft->error = ports_pick(&draft->ports, &hosts[i], part->ports, draft->problem);
	}
	if (option && !draft->error) {
		draft->changed_by = option;
		set_servers(draft, part, hosts, count);
	}
	if (part->stores)
		set_stores(draft, part, old_count, count);
}

static void plan_consistency(struct draft *draft, const struct part *part, const char *wanted)
{
	if (!part->has_async && !strcmp(wanted, consistency_name(CONSISTENCY_ASYNC)))
		wanted = consistency_name(CONSISTENCY_CLOSE);
	if (strcmp(wanted, consistency_name(part->service(&draft->before)->consistency)) != 0) {
		draft->changed_by = "--consistency";
		set(draft, part->name, "consistency", wanted);
	}
}

/* On one machine, lent descriptors would leave verbs nothing to carry. */
static void plan_transport(struct draft *draft, const char *wanted)
{
	if (!strcmp(wanted, transport_name(draft->before.cluster.transport)))
		return;
	draft->changed_by = "--transport";
	set(draft, "cluster", "transport", wanted);
	if (!strcmp(wanted, transport_name(TRANSPORT_VERBS)) &&
	    draft->before.hadafs.pass_descriptors)
		set(draft, "hadafs", "pass_descriptors", "no");
}

static void note_ports(struct draft *draft)
{
	for (const struct part *part = parts; part->name; part++) {
		const struct hostlist *servers = &part->service(&draft->before)->servers;

		for (size_t i = 0; i < servers->count; i++)
			ports_take(&draft->ports, servers->hosts[i].port, part->ports);
	}
}

static void apply_wishes(struct draft *draft, const struct wishes *wishes)
{
	const struct lwfs_config *lwfs = &draft->before.lwfs;

	note_ports(draft);
	for (const struct part *part = parts; part->name; part++) {
		if (!part->service(&draft->before)->servers.count)
			continue; /* the user has switched it off */
		plan_servers(draft, part, wishes);
		if (wishes->consistency && part->has_consistency)
			plan_consistency(draft, part, wishes->consistency);
	}
	if (wishes->export && !(lwfs->export && same_file(wishes->export, lwfs->export))) {
		draft->changed_by = "--export";
		set(draft, "lwfs", "export", wishes->export);
	}
	if (wishes->transport)
		plan_transport(draft, wishes->transport);
}

/* An option must reach every node, and a config that the user has changed is not ours to edit. */
static int check_changes(const struct draft *draft, size_t node_count, bool running)
{
	if (running)
		return problem_set(
			draft->problem, -EBUSY,
			"%s differs from the cluster that is running in %s; take that down "
			"first, with 'spillway down'",
			draft->changed_by, draft->directory);
	for (size_t node = 1; node < node_count; node++) {
		struct path path = cluster_config_path(draft->directory, node);

		if (node_config_is_edited(path.text))
			return problem_set(
				draft->problem, -EEXIST,
				"%s would not reach %s, which you have changed; edit the "
				"configs yourself, or remove that one",
				draft->changed_by, path.text);
	}
	return 0;
}

static int save(const struct draft *draft, const char *path)
{
	struct config after;
	int error = config_parse(path, draft->text, strlen(draft->text), &after, draft->problem);

	config_free(&after);
	return error ? error : replace_file(path, draft->text, draft->problem);
}

int configure(const char *directory, const struct wishes *wishes, bool running,
	      struct problem *problem)
{
	struct draft draft = {.directory = directory, .problem = problem};
	struct path path = cluster_config_path(directory, 0);
	size_t old_nodes = cluster_count_nodes(directory);
	size_t nodes = wishes->nodes ?: old_nodes;

	if (sodium_init() < 0)
		return problem_set(problem, -EIO, "libsodium cannot start; check /dev/urandom");
	if (nodes < old_nodes)
		return problem_set(
			problem, -EINVAL,
			"--nodes %zu is fewer than the %zu in %s; take the cluster down and "
			"remove the last nodes' directories",
			nodes, old_nodes, directory);
	start_draft(&draft, path.text);
	if (!draft.error)
		apply_wishes(&draft, wishes);
	if (!draft.error && draft.changed_by)
		draft.error = check_changes(&draft, old_nodes, running);
	if (!draft.error && draft.changed_by)
		draft.error = save(&draft, path.text);
	for (size_t node = 1; !draft.error && node < nodes; node++)
		draft.error = node_config_write(directory, node, draft.text, problem);
	if (!draft.error && draft.caveat.text[0])
		log_warning("%s", draft.caveat.text);
	config_free(&draft.before);
	free(draft.text);
	return draft.error;
}
