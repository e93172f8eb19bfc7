/*
 * A request that can't be repeated could only give EIO if its wait were cut short. So while its
 * server is up, and at worst slow, only the caller's death ends that wait.
 */
#pragma once

#include "core/wait.h"

/* For a waiter's `interrupted`: whether it is in such a wait now. */
bool waiter_is_committed(const struct waiter *waiter);
