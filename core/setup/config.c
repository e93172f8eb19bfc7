/*
 * Applies a file's entries to the tables of schema.c. The text is read twice: first the shared
 * sections, then the servers' own, which inherit from those wherever in the file they stand.
 */
#include "core/setup/config.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <uthash.h>

#include "core/setup/inifile.h"
#include "core/setup/path.h"
#include "core/setup/schema.h"
#include "core/setup/size.h"
#include "core/setup/text.h"

/* A field that the file has set. */
struct assignment {
	void *field;
	unsigned line;
	UT_hash_handle hh;
};

struct loader {
	struct config *config;
	const char *directory;
	bool servers_pass;
	const struct section *section; /* the one being read; NULL before the first */
	void *values;		       /* its struct; NULL if it belongs to the other pass */
	struct assignment *assignments;
};

static int out_of_memory(struct problem *problem)
{
	return problem_set(problem, -ENOMEM, "out of memory");
}

static void *field_of(void *values, const struct setting *setting)
{
	return (char *)values + setting->offset;
}

static void *shared_values(struct config *config, const struct section *section)
{
	return (char *)config + section->offset;
}

static bool section_matches(const struct section *section, const char *name, uint64_t *index)
{
	size_t stem = strlen(section->name) - strlen("N");

	if (!section->per_server)
		return !strcasecmp(name, section->name);
	return !strncasecmp(name, section->name, stem) &&
	       !number_parse(name + stem, 0, UINT64_MAX, index);
}

static int refuse_section(const char *name, struct problem *problem)
{
	struct text_guess guess = {.typed = name};

	for (const struct section *section = config_sections; section->name; section++)
		text_guess_offer(&guess, section->name);
	if (guess.best && !guess.distance)
		return problem_set(problem, -EINVAL,
				   "[%s] names no server; put its number, from 0, in place of N",
				   name);
	return problem_set(problem, -EINVAL, "unknown section [%s]; %s", name,
			   text_guess_advice(&guess).text);
}

static int enter_section(struct loader *loader, const char *name, struct problem *problem)
{
	const struct section *section = config_sections;
	uint64_t index = 0;

	while (section->name && !section_matches(section, name, &index))
		section++;
	if (!section->name)
		return refuse_section(name, problem);
	const struct per_server *per_server = section->per_server;

	loader->section = section;
	loader->values = NULL;
	if (!per_server && !loader->servers_pass)
		loader->values = shared_values(loader->config, section);
	if (!per_server || !loader->servers_pass)
		return 0;
	const struct service_config *service = shared_values(loader->config, section);
	size_t count = service->servers.count;

	if (index >= count)
		return problem_set(problem, -EINVAL,
				   "[%s] names no server: \"servers\" in [%s] lists %zu; they are "
				   "numbered from 0",
				   name, per_server->parent, count);
	loader->values = &service->server[index];
	return 0;
}

static const struct setting *find_setting(const struct section *section, const char *key)
{
	for (size_t i = 0; i < section->setting_count; i++)
		if (!strcasecmp(key, section->settings[i].key))
			return &section->settings[i];
	return NULL;
}

static const char *family_of(const struct section *section)
{
	return section->per_server ? section->per_server->parent : section->name;
}

/* The section that has `key`. Of several, one that is about the same servers as `near`. */
static const struct section *find_home(const char *key, const struct section *near)
{
	const struct section *found = NULL;

	for (const struct section *home = config_sections; home->name; home++)
		if (find_setting(home, key) &&
		    (!found || (near && !strcmp(family_of(home), family_of(near)))))
			found = home;
	return found;
}

static int refuse_key(const struct loader *loader, const struct inifile_entry *entry,
		      struct problem *problem)
{
	struct text_excerpt key = text_brief(entry->key);
	struct text_guess guess = {.typed = entry->key};
	const struct section *home = find_home(entry->key, loader->section);

	if (home)
		return problem_set(problem, -EINVAL,
				   "key \"%s\" belongs in [%s]; move it under that header",
				   key.text, home->name);
	if (!loader->section)
		return problem_set(problem, -EINVAL,
				   "unknown key \"%s\" before any section; start a comment with #",
				   key.text);
	for (size_t i = 0; i < loader->section->setting_count; i++)
		text_guess_offer(&guess, loader->section->settings[i].key);
	return problem_set(problem, -EINVAL, "unknown key \"%s\" in [%s]; %s", key.text,
			   entry->section, text_guess_advice(&guess).text);
}

static int note_assignment(struct loader *loader, void *field, unsigned line,
			   struct problem *problem)
{
	struct assignment *assignment;

	HASH_FIND_PTR(loader->assignments, &field, assignment);
	if (assignment)
		return problem_set(problem, -EINVAL, "already set on line %u; keep one of the two",
				   assignment->line);
	assignment = malloc(sizeof(*assignment));
	if (!assignment)
		return out_of_memory(problem);
	*assignment = (struct assignment){.field = field, .line = line};
	HASH_ADD_PTR(loader->assignments, field, assignment);
	return 0;
}

static void forget_assignments(struct loader *loader)
{
	struct assignment *assignment = loader->assignments;

	HASH_CLEAR(hh, loader->assignments);
	while (assignment) {
		struct assignment *next = assignment->hh.next;

		free(assignment);
		assignment = next;
	}
}

static int assign(struct loader *loader, const struct setting *setting,
		  const struct inifile_entry *entry, struct problem *problem)
{
	struct setting_input input = {entry->value, loader->directory};
	void *field = field_of(loader->values, setting);
	int error = note_assignment(loader, field, entry->line, problem);

	if (error)
		return error;
	if (!*entry->value)
		return problem_set(problem, -EINVAL, "no value; give one, or remove the line");
	return setting->read(setting, &input, field, problem);
}

static int visit_entry(void *context, const struct inifile_entry *entry, struct problem *problem)
{
	struct loader *loader = context;
	struct problem cause;

	if (!entry->key)
		return enter_section(loader, entry->section, problem);
	const struct setting *setting =
		loader->section ? find_setting(loader->section, entry->key) : NULL;

	if (!setting)
		return refuse_key(loader, entry, problem);
	int error = loader->values ? assign(loader, setting, entry, &cause) : 0;

	if (error)
		return problem_set(problem, error, "%s in [%s]: %s", setting->key, entry->section,
				   cause.text);
	return 0;
}

static int set_defaults(struct config *config, struct problem *problem)
{
	*config = (struct config){.cluster.node = -1};
	for (const struct section *section = config_sections; section->name; section++) {
		for (size_t i = 0; !section->per_server && i < section->setting_count; i++) {
			const struct setting *setting = &section->settings[i];
			struct setting_input input = {setting->fallback, "/"};
			void *field = field_of(shared_values(config, section), setting);
			int error = input.text ? setting->read(setting, &input, field, problem) : 0;

			if (error)
				return error;
		}
	}
	return 0;
}

static int check_parent(const struct loader *loader, const struct per_server *per_server,
			const char *path, struct problem *problem)
{
	const struct assignment *assignment;
	const void *culprit = NULL;
	struct problem cause;
	int error = per_server->check ? per_server->check(loader->config, &culprit, &cause) : 0;

	if (error != -EINVAL)
		return error ? out_of_memory(problem) : 0;
	HASH_FIND_PTR(loader->assignments, &culprit, assignment);
	return problem_set(problem, error, "%s:%u: in [%s], %s", path,
			   assignment ? assignment->line : 0, per_server->parent, cause.text);
}

static int create_servers(const struct loader *loader, const char *path, struct problem *problem)
{
	int error = 0;

	for (const struct section *section = config_sections; !error && section->name; section++) {
		if (!section->per_server)
			continue;
		error = section->per_server->create(loader->config)
				? out_of_memory(problem)
				: check_parent(loader, section->per_server, path, problem);
	}
	return error;
}

static int apply_text(struct config *config, const char *path, const char *text, size_t size,
		      struct problem *problem)
{
	config->path = path_absolute(NULL, path);
	char *copy = config->path ? strdup(config->path) : NULL;

	if (!copy)
		return problem_set(problem, -errno, "cannot locate %s: %m; give its full path",
				   path);
	struct loader loader = {.config = config, .directory = dirname(copy)};
	int error = inifile_parse(path, text, size, visit_entry, &loader, problem);

	if (!error)
		error = create_servers(&loader, path, problem);
	loader.servers_pass = true;
	if (!error)
		error = inifile_parse(path, text, size, visit_entry, &loader, problem);
	forget_assignments(&loader);
	free(copy);
	return error;
}

static void spread_transport(struct config *config)
{
	struct service_config *services[] = {&config->lwfs.service, &config->hadafs.service};
	enum transport transport = config->cluster.transport;

	for (size_t i = 0; i < ARRAY_SIZE(services); i++) {
		hostlist_set_transport(&services[i]->servers, transport);
		for (size_t server = 0; server < services[i]->servers.count; server++)
			services[i]->server[server].listen.transport = transport;
	}
	hostlist_set_transport(&config->hadafs.mesh, transport);
}

int config_parse(const char *path, const char *text, size_t size, struct config *config,
		 struct problem *problem)
{
	int error = set_defaults(config, problem);

	if (!error && path)
		error = apply_text(config, path, text, size, problem);
	if (error)
		config_free(config);
	else
		spread_transport(config);
	return error;
}

int config_load(const char *path, bool optional, struct config *config, struct problem *problem)
{
	const char *named = path ? path : getenv("SPILLWAY_CONF");
	bool by_default = !path && (!named || !*named);
	AUTO_FREE char *text = NULL;
	size_t size = 0;

	*config = (struct config){0};
	path = by_default ? CONFIG_DEFAULT_PATH : named;
	int error = inifile_read(path, &text, &size, problem);

	if (error == -ENOENT && by_default && optional)
		return config_parse(NULL, NULL, 0, config, problem);
	return error ? error : config_parse(path, text, size, config, problem);
}

bool config_mounts_nothing(const struct config *config)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" NO_MOUNT_FILE, config->cluster.run_dir);
	return !config->cluster.fuse || access(path, F_OK) == 0;
}

static void release_values(const struct section *section, void *values)
{
	for (size_t i = 0; i < section->setting_count; i++)
		setting_release(&section->settings[i], field_of(values, &section->settings[i]));
}

static void release_servers(struct config *config, const struct section *section)
{
	const struct service_config *service = shared_values(config, section);

	for (size_t i = 0; service->server && i < service->servers.count; i++)
		release_values(section, &service->server[i]);
	free(service->server);
}

void config_free(struct config *config)
{
	for (const struct section *section = config_sections; section->name; section++)
		if (section->per_server)
			release_servers(config, section);
	for (const struct section *section = config_sections; section->name; section++)
		if (!section->per_server)
			release_values(section, shared_values(config, section));
	free(config->path);
	*config = (struct config){0};
}
