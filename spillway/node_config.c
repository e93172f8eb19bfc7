#include "spillway/node_config.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "core/setup/inifile.h"
#include "spillway/cluster.h"
#include "spillway/edit.h"
#include "spillway/parts.h"

/* The first line of a node's copy of `text`. */
struct seal {
	char line[128];
};

static struct seal seal_of(const char *text)
{
	uint8_t hash[crypto_generichash_BYTES_MIN];
	char digits[2 * sizeof(hash) + 1];
	struct seal seal;

	crypto_generichash(hash, sizeof(hash), (const uint8_t *)text, strlen(text), NULL, 0);
	snprintf(seal.line, sizeof(seal.line),
		 "# 'spillway up' copies this from ../spillway.conf, until you change it. %.16s\n",
		 sodium_bin2hex(digits, sizeof(digits), hash, sizeof(hash)));
	return seal;
}

bool node_config_is_edited(const char *path)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	int error = inifile_read(path, &text, &size, NULL);

	if (error)
		return error != -ENOENT;
	const char *newline = strchr(text, '\n');

	return !newline ||
	       strncmp(text, seal_of(newline + 1).line, (size_t)(newline + 1 - text)) != 0;
}

static int write_sealed(const char *path, const char *text, struct problem *problem)
{
	char *sealed;

	if (asprintf(&sealed, "%s%s", seal_of(text).line, text) < 0)
		return problem_set(problem, -ENOMEM, "out of memory");
	int error = replace_file(path, sealed, problem);

	free(sealed);
	return error;
}

/* The user may have made these relative, and the copy lies one directory down. */
static int pin_paths(char **text, const char *directory, struct problem *problem)
{
	struct config config;
	int error = config_parse(cluster_config_path(directory, 0).text, *text, strlen(*text),
				 &config, problem);
	const struct {
		const char *section, *key, *value;
	} paths[] = {
		{"cluster", "key", config.cluster.key},
		{"cluster", "run_dir", config.cluster.run_dir},
		{"cluster", "log_dir", config.cluster.log_dir},
		{"lwfs", "export", config.lwfs.export},
	};

	for (size_t i = 0; !error && i < ARRAY_SIZE(paths); i++)
		if (paths[i].value)
			error = edit_config(text, paths[i].section, paths[i].key, paths[i].value,
					    problem);
	config_free(&config);
	return error;
}

static int set_node(char **text, const char *directory, size_t node, struct problem *problem)
{
	char number[24];

	snprintf(number, sizeof(number), "%zu", node);
	int error = edit_config(text, "cluster", "node", number, problem);

	for (const struct part *part = parts; !error && part->name; part++)
		error = edit_config(text, part->name, "mount",
				    cluster_node_path(directory, node, part->name).text, problem);
	return error;
}

int node_config_write(const char *directory, size_t node, const char *original,
		      struct problem *problem)
{
	struct path path = cluster_config_path(directory, node);

	if (node_config_is_edited(path.text))
		return 0;
	AUTO_FREE char *text = strdup(original);

	if (!text)
		return problem_set(problem, -ENOMEM, "out of memory");
	int error = pin_paths(&text, directory, problem);

	if (!error)
		error = set_node(&text, directory, node, problem);
	if (!error)
		error = make_directories(cluster_node_path(directory, node, "").text, problem);
	return error ? error : write_sealed(path.text, text, problem);
}
