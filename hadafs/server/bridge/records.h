/* Whole records and paths, for those who look after a group rather than serve a client. */
#pragma once

#include "hadafs/server/bridge/bridge.h"

/* A task with root's rights and no request. It can find things and run plans. */
struct task task_of_server(struct group *group);

/* Gives -ESTALE if that member has none. */
int fetch_record(struct task *task, unsigned home, uint64_t ino, struct record *record);

/*
 * A path from the group's root, with a slash before each name. Where the way up is lost it starts
 * with "/#INODE". The caller frees it.
 */
char *path_of_name(struct task *task, struct name name);
char *path_of_file(struct task *task, uint64_t ino);
