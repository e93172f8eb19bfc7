#include "bench/program/api.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static const struct api *const apis[] = {
	&posix_api,  &mpiio_api, &hadafs_api,
#ifdef HAVE_HDF5
	&hdf5_api,
#endif
#ifdef HAVE_NETCDF
	&netcdf_api,
#endif
	&limit_api,
};

int api_find(const char *name, const struct api **api, struct problem *problem)
{
	char known[128];
	size_t length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(apis); i++) {
		if (strcasecmp(name, apis[i]->name) == 0) {
			*api = apis[i];
			return 0;
		}
		length += snprintf(known + length, sizeof(known) - length, "%s%s", i ? ", " : "",
				   apis[i]->name);
	}
	return problem_set(problem, -EINVAL, "-a %s: the APIs are %s", name, known);
}

int api_start(const struct team *team, const struct api *api, struct problem *problem)
{
	return api->start ? team_agree(team, api->start(problem), problem) : 0;
}

int api_failed(const char *path, const char *verb, int error, struct problem *problem)
{
	return problem_set(problem, error, "%s: cannot %s: %s", path, verb, strerror(-error));
}

int api_file_too_short(const struct file *file, uint64_t size, struct problem *problem)
{
	return problem_set(problem, -ENODATA,
			   "%s: no data at byte %" PRIu64
			   "; read with the -b, -s and number of processes that wrote it",
			   file->path, size);
}

int api_other_shape(const struct file *file, struct problem *problem)
{
	return problem_set(problem, -ENODATA,
			   "%s: its segments differ; read with the -b and -s that wrote it",
			   file->path);
}
