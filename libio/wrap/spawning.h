/* posix_spawn's file actions on a volume, which libc's child would take to the kernel. */
#pragma once

#include <spawn.h>

/* Opens what `actions`, which may be NULL, need. In any case spawn_finish() follows. */
int spawn_prepare(const posix_spawn_file_actions_t *actions);
void spawn_finish(const posix_spawn_file_actions_t *actions);
