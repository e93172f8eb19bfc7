/* A config is refused by file and line, or gives values that its users can rely on. */
#include <fnmatch.h>
#include <string.h>

#include "core/setup/config.h"
#include "tests/fuzz/fuzz.h"

static bool is_absolute_or_unset(const char *path)
{
	return !path || path[0] == '/';
}

static void check_service(const struct service_config *service, const char *inherited)
{
	REQUIRE(is_absolute_or_unset(inherited) && is_absolute_or_unset(service->mount));
	REQUIRE(service->threads);
	for (size_t i = 0; i < service->servers.count; i++) {
		REQUIRE(service->server[i].listen.port && service->server[i].listen.name[0]);
		REQUIRE(is_absolute_or_unset(service->server[i].path));
		REQUIRE(service->server[i].path || !inherited);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct problem problem;
	struct config config;

	if (config_parse("/site/conf", (const char *)data, size, &config, &problem)) {
		REQUIRE(!fnmatch("/site/conf:[1-9]*: ?*", problem.text, 0));
		return 0;
	}
	REQUIRE(config.cluster.key[0] == '/' && config.cluster.run_dir[0] == '/');
	REQUIRE(config.cluster.lease && config.lwfs.service.consistency != CONSISTENCY_ASYNC);
	REQUIRE(config.hadafs.group[0] && strlen(config.hadafs.group) <= CONFIG_GROUP_MAX);
	check_service(&config.lwfs.service, config.lwfs.export);
	check_service(&config.hadafs.service, config.hadafs.store);
	for (size_t i = 0; i < config.hadafs.service.servers.count; i++)
		REQUIRE(hadafs_mesh_host(&config.hadafs, i).port);
	config_free(&config);
	return 0;
}
