#include "hadash/site.h"

#include "hadash/output.h"

int site_open(struct site *site, const struct options *options)
{
	struct problem problem;

	*site = (struct site){.options = options};
	return config_load(options->config, false, &site->config, &problem) ? command_fail(&problem)
									    : 0;
}

static bool is_connected_to(const struct site *site, const char *group, const char *mount)
{
	const struct hadafs_config *current = site->fs ? &site->fs->config.hadafs : NULL;

	return current && !strcmp(current->group, group) &&
	       (!mount || !strcmp(current->service.mount ?: "", mount));
}

static int connect_to(struct site *site, const char *group, const char *mount)
{
	struct problem problem;

	if (is_connected_to(site, group, mount))
		return 0;
	if (site->fs)
		hadafs_disconnect(site->fs);
	site->fs = connection_open(site->config.path, group, mount, &problem);
	return site->fs ? 0 : command_fail(&problem);
}

int site_connect(struct site *site)
{
	return connect_to(site, site->options->group ?: site->config.hadafs.group, NULL);
}

int site_enter(struct site *site, const char *typed, struct location *location)
{
	const char *usual = hadafs_service(&site->config)->mount;
	int error = location_find(&site->config, typed, location);

	if (error == -EXDEV) {
		log_error("%s is under a bind mount of a subdirectory; give its path under a mount "
			  "of the whole group",
			  typed);
		return EXIT_FAILURE;
	}
	if (error)
		return complain(typed, error);
	if (location->realm == REALM_HADAFS)
		return connect_to(
			site, site->options->group ?: location->group,
			path_format("%.*s", (int)location->mount_length, location->path.text).text);
	if (usual)
		log_error("%s is not in HADAFS; give a path under %s", typed, usual);
	else
		log_error("%s is not in HADAFS; set [hadafs] mount in %s", typed,
			  site->config.path);
	return EXIT_FAILURE;
}

int site_check_mounts(struct site *site, const char *typed, const struct location *location,
		      bool follow, enum reach reach)
{
	struct place place = {0};

	if (!inner_mounts_exist(location))
		return 0;

	/* A walk that fails leaves the name at which it did. */
	int error = place_find(&place, site->fs, location->path.text)
			    ?: place_resolve(&place, follow || place.wants_directory);

	return inner_mounts_check(typed, location, place.name, error ? REACH_FILE : reach);
}

int site_look_up(struct site *site, const char *typed, bool follow, struct operand *operand)
{
	operand->typed = typed;
	if (site_enter(site, typed, &operand->location) ||
	    site_check_mounts(site, typed, &operand->location, follow, REACH_FILE))
		return EXIT_FAILURE;

	int error = place_find(&operand->place, site->fs, operand->location.path.text)
			    ?: place_look_up(&operand->place, follow, 0, &operand->attr);

	if (error != -EXDEV && error != -EIO)
		return error ? complain(typed, error) : 0;
	log_error("%s: %s", typed,
		  error == -EXDEV ? "it leads out of HADAFS; give the path that it leads to"
				  : "the answer is incomplete, since a server is down; see "
				    "'hadash df'");
	return EXIT_FAILURE;
}

int site_close(struct site *site, int status)
{
	if (site->fs)
		hadafs_disconnect(site->fs);
	config_free(&site->config);
	return command_finish(status);
}
