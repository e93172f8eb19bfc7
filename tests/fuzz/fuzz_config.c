/* A config is refused by file and line, or gives values that its users can rely on. */
#include <fnmatch.h>

#include "core/setup/config.h"
#include "tests/fuzz/fuzz.h"

static bool is_absolute_or_unset(const char *path)
{
	return !path || path[0] == '/';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct problem problem;
	struct config config;
	const struct lwfs_config *lwfs = &config.lwfs;

	if (config_parse("/site/conf", (const char *)data, size, &config, &problem)) {
		REQUIRE(!fnmatch("/site/conf:[1-9]*: ?*", problem.text, 0));
		return 0;
	}
	REQUIRE(config.cluster.key[0] == '/' && config.cluster.run_dir[0] == '/');
	REQUIRE(is_absolute_or_unset(lwfs->export) && is_absolute_or_unset(lwfs->mount));
	REQUIRE(config.cluster.lease && lwfs->threads && lwfs->consistency != CONSISTENCY_ASYNC);
	for (size_t i = 0; i < lwfs->servers.count; i++) {
		REQUIRE(lwfs->server[i].listen.port && lwfs->server[i].listen.name[0]);
		REQUIRE(is_absolute_or_unset(lwfs->server[i].path));
		REQUIRE(lwfs->server[i].path || !lwfs->export);
	}
	config_free(&config);
	return 0;
}
