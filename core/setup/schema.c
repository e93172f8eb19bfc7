#include "core/setup/schema.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

static const char *const log_level_names[] = {"error", "warning", "info", "debug", NULL};
static const char *const transport_names[] = {"auto", "tcp", "verbs", NULL};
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
	SETTING(cluster_config, run_dir, setting_path, .fallback = "/run/spillway"),
	SETTING(cluster_config, log_dir, setting_path),
	SETTING(cluster_config, log_level, setting_choice, .fallback = "info",
		.words = log_level_names),
	SETTING(cluster_config, transport, setting_choice, .fallback = "auto",
		.words = transport_names),
	SETTING(cluster_config, node, setting_long, .most = INT_MAX),
	SETTING(cluster_config, lease, setting_unsigned, .fallback = "60", .least = 1,
		.most = 86400),
	SETTING(cluster_config, spin_us, setting_unsigned, .fallback = "100", .most = 1000000),
};

static const struct setting lwfs_settings[] = {
	SETTING(lwfs_config, servers, setting_hosts, .port = LWFS_DEFAULT_PORT),
	SETTING(lwfs_config, export, setting_path),
	SETTING(lwfs_config, mount, setting_path),
	SETTING(lwfs_config, consistency, read_lwfs_consistency, .fallback = "close",
		.words = lwfs_consistency_names),
	SETTING(lwfs_config, root_squash, setting_switch, .fallback = "yes"),
	SETTING(lwfs_config, threads, setting_unsigned, .fallback = "128", .least = 1,
		.most = 4096),
	SETTING(lwfs_config, read_ahead, setting_size, .fallback = "4M", .most = 1024 * MIB),
};

static const struct setting lwfsd_settings[] = {
	SETTING(lwfs_server_config, listen, setting_host),
	SETTING(lwfs_server_config, path, setting_path),
};

static size_t count_lwfsd(const struct config *config)
{
	return config->lwfs.server ? config->lwfs.servers.count : 0;
}

static void *lwfsd_at(const struct config *config, size_t index)
{
	return &config->lwfs.server[index];
}

static int create_lwfsd(struct config *config)
{
	struct lwfs_config *lwfs = &config->lwfs;

	if (!lwfs->servers.count)
		return 0;
	lwfs->server = calloc(lwfs->servers.count, sizeof(*lwfs->server));
	if (!lwfs->server)
		return -ENOMEM;
	for (size_t i = 0; i < lwfs->servers.count; i++) {
		lwfs->server[i].listen = lwfs->servers.hosts[i];
		if (lwfs->export && !(lwfs->server[i].path = strdup(lwfs->export)))
			return -ENOMEM;
	}
	return 0;
}

static const struct per_server each_lwfsd = {"lwfs", count_lwfsd, lwfsd_at, create_lwfsd};

#define SETTINGS(array) .settings = (array), .setting_count = ARRAY_SIZE(array)

const struct section config_sections[] = {
	{"cluster", SETTINGS(cluster_settings), .offset = offsetof(struct config, cluster)},
	{"lwfs", SETTINGS(lwfs_settings), .offset = offsetof(struct config, lwfs)},
	{"lwfsd-N", SETTINGS(lwfsd_settings), .per_server = &each_lwfsd},
	{0},
};
