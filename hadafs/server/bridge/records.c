#include "hadafs/server/bridge/records.h"

#define DEPTH_MAX 2048

struct task task_of_server(struct group *group)
{
	static const struct credential root;
	struct task task = {.bridge = container_of(group, struct bridge, group),
			    .group = group,
			    .caller = &root};

	task_renew(&task);
	return task;
}

int fetch_record(struct task *task, unsigned home, uint64_t ino, struct record *record)
{
	AUTO_FREE void *room = must_realloc(NULL, IO_MAX);
	struct request request = question(ASK_RECORD, ino);
	struct reply reply = {.data = room};

	request.length = IO_MAX;
	request.epoch = map_tag(task->map);
	return member_call(task->group, home, &request, &reply, &task->patience)
		       ?: record_decode(room, reply.data_length, record);
}

/* Puts the file's name before `*path`, and returns its directory; or 0, if it has no name. */
static uint64_t climb(struct task *task, uint64_t ino, char **path)
{
	AUTO_FREE char *below = *path;
	AUTO_RECORD(record);
	struct found file;
	struct item item = {0};
	char number[24];

	if (!find_afresh(task, ino, &file) && !fetch_record(task, file.home, ino, &record))
		record_first_name(&record, &item);
	snprintf(number, sizeof(number), "#%ju", (uintmax_t)ino);
	*path = path_join(item.text ?: number, below);
	return item.number;
}

char *path_of_file(struct task *task, uint64_t ino)
{
	AUTO_FREE char *path = must_calloc(1);

	for (unsigned depth = 0; ino > ROOT_ID.ino && depth < DEPTH_MAX && strlen(path) < PATH_MAX;
	     depth++)
		ino = climb(task, ino, &path);
	return path_join("/", path);
}

char *path_of_name(struct task *task, struct name name)
{
	AUTO_FREE char *directory = path_of_file(task, name.directory);

	return path_join(directory, name.text);
}
