/*
 * A process that ends the kernel's connection when the mount's process dies. A thread that has the
 * kernel drop pages waits there, deaf to SIGKILL, for the requests that hold them. It keeps the
 * device open meanwhile, so if the threads with those requests were killed, nothing would end them.
 */
#pragma once

#include <sys/types.h>

/*
 * The main thread calls it. Returns the guard's id, or an error if the connection can't be ended
 * from outside: for any user but root, that needs fusectl to be mounted.
 */
pid_t guard_start(dev_t device);

/* Ends the connection and the guard. It does nothing with an error of guard_start(). */
void guard_stop(pid_t guard);
