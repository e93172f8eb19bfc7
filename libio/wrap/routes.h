/* For the wrappers of calls that only a node with nothing mounted needs taken over. */
#pragma once

#include "libio/unmounted/unmounted.h"
#include "libio/wrap/next.h"

/* `attempt` has `route`, and `arguments`, those of the real call, have `route.path`. */
#define ON_ROUTE(type, name, parameters, start, attempt, arguments)                                \
	WRAPPER(type, name, UNWRAP parameters)                                                     \
	{                                                                                          \
		ROUTE(route, start, path);                                                         \
		return OR_ELSE(UNMOUNTED(attempt), NEXT(name)(UNWRAP arguments));                  \
	}

#define ON_PATH(type, name, parameters, attempt, arguments)                                        \
	ON_ROUTE(type, name, parameters, AT_FDCWD, attempt, arguments)

#define ON_DESCRIPTOR(type, name, parameters, attempt, arguments)                                  \
	WRAPPER(type, name, UNWRAP parameters)                                                     \
	{                                                                                          \
		return OR_ELSE(UNMOUNTED(attempt), NEXT(name)(UNWRAP arguments));                  \
	}

/* For a call that returns a pointer. */
static inline void *fail_with(ssize_t error)
{
	errno = (int)-error;
	return NULL;
}
