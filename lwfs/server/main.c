/* lwfsd: the server loop in front of a POSIX directory. */
#include "core/setup/daemon.h"
#include "lwfs/server/posix/posix.h"
#include "lwfs/server/program.h"

static const char *export_of(const struct config *config)
{
	return config->lwfs.export;
}

static int open_export(const struct server_role *role, struct backend **backend,
		       struct problem *problem)
{
	const char *path = role->config.lwfs.service.server[role->index].path;
	int error = posix_backend_open(path, &role->key, daemon_raise_file_limit(), backend);

	if (error)
		return problem_set(problem, error, "can't export %s: %s; check [lwfs] export in %s",
				   path, strerror(-error), role->config.path);
	return 0;
}

static void configure(struct backend *backend, const struct config *config)
{
	posix_backend_set_read_only(backend, config->lwfs.read_only);
}

static int check_export(const struct server_role *role, struct problem *problem)
{
	struct backend *backend;
	int error = open_export(role, &backend, problem);

	if (!error)
		posix_backend_close(backend);
	return error;
}

int main(int argc, char **argv)
{
	static const struct server_program lwfsd = {
		.name = "lwfsd",
		.section = "lwfs",
		.summary =
			"Serve a directory of the global file system to LWFS mounts and to LIBIO.",
		.served = "export",
		.service = lwfs_service,
		.export = export_of,
		.check = check_export,
		.open = open_export,
		.configure = configure,
		.close = posix_backend_close,
	};

	return server_program_run(&lwfsd, argc, argv);
}
