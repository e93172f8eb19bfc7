#include "spillway/roster.h"

#include <errno.h>

static void add_servers(struct roster *roster, const struct part *part, const struct config *config)
{
	const struct hostlist *servers = &part->service(config)->servers;

	for (size_t i = 0; i < servers->count; i++) {
		struct member *member = &roster->members[roster->count++];

		*member = (struct member){
			.part = part, .config = config, .index = i, .host = &servers->hosts[i]};
		snprintf(member->name, sizeof(member->name), "%s-%zu", part->server, i);
	}
}

static void add_mount(struct roster *roster, const struct part *part, const struct config *config,
		      size_t node)
{
	const char *path = part->service(config)->mount;

	if (!path || !part->mounter || !part->service(config)->servers.count)
		return;
	struct member *member = &roster->members[roster->count++];

	*member =
		(struct member){.part = part, .config = config, .index = node, .mount_path = path};
	snprintf(member->name, sizeof(member->name), "mount-%s-%zu", part->name, node);
}

int roster_create(struct roster *roster, const struct config *nodes, size_t node_count,
		  struct problem *problem)
{
	size_t server_count = 0;
	size_t part_count = 0;

	*roster = (struct roster){0};
	for (; parts[part_count].name; part_count++)
		server_count += parts[part_count].service(nodes)->servers.count;
	if (!server_count)
		return problem_set(problem, -EINVAL, "%s names no server; set \"servers\" in [%s]",
				   nodes->path, parts->name);
	roster->members = calloc(server_count + part_count * node_count, sizeof(struct member));
	if (!roster->members)
		return problem_set(problem, -ENOMEM, "out of memory");
	roster->server_count = server_count;
	for (const struct part *part = parts; part->name; part++)
		add_servers(roster, part, nodes);

	/* Among several nodes, each is known by its place; one alone, by what its config says. */
	size_t first = node_count == 1 ? (size_t)max(nodes->cluster.node, 0L) : 0;

	for (size_t i = 0; i < node_count; i++)
		for (const struct part *part = parts; part->name; part++)
			add_mount(roster, part, &nodes[i], first + i);
	return 0;
}

void roster_free(struct roster *roster)
{
	for (size_t i = 0; i < roster->count; i++)
		json_decref(roster->members[i].report);
	free(roster->members);
	*roster = (struct roster){0};
}

struct path member_place(const struct member *member)
{
	return path_format("%s", member->host ? host_label(member->host).text : member->mount_path);
}

struct path member_pid_file(const struct member *member)
{
	return path_format("%s/%s.pid", member->config->cluster.run_dir, member->name);
}
