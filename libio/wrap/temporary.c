/* mkstemp and its kin, which in libc call no wrapper. */
#include "core/random.h"
#include "libio/wrap/data.h"
#include "libio/wrap/routes.h"

#define PLACEHOLDER "XXXXXX"
#define TRIES 1000

/* In place of the flags of open. */
#define A_DIRECTORY (-1)

static int creating(int flags)
{
	return (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL;
}

static int make_one(struct route *route, int flags)
{
	if (flags == A_DIRECTORY)
		return unmounted_make(route, S_IFDIR | S_IRWXU, 0, NULL);
	return unmounted_open(route, creating(flags), 0600);
}

/* For a path that has led out of a volume again, libc could not find the way. */
static int make_by_detour(const char *path, int flags)
{
	if (flags == A_DIRECTORY)
		return (int)KERNEL(mkdirat, AT_FDCWD, path, S_IRWXU);
	return descriptor_opened((int)KERNEL(openat, AT_FDCWD, path, creating(flags), 0600),
				 O_RDWR);
}

static int make_unique(char *name, int suffix_length, int flags)
{
	static const char letters[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
	size_t size = strlen(PLACEHOLDER);
	int result = -EEXIST;

	if (suffix_length < 0 || strlen(name) < size + (size_t)suffix_length)
		return TO_KERNEL;

	char *blank = name + strlen(name) - suffix_length - size;

	if (memcmp(blank, PLACEHOLDER, size) != 0)
		return TO_KERNEL;
	for (int i = 0; i < TRIES && result == -EEXIST; i++) {
		ROUTE(route, AT_FDCWD, name);

		random_fill(blank, size);
		for (size_t at = 0; at < size; at++)
			blank[at] = letters[(unsigned char)blank[at] % strlen(letters)];
		result = make_one(&route, flags);
		if (route.detour)
			result = make_by_detour(route.path, flags);
	}
	if (result == TO_KERNEL)
		memcpy(blank, PLACEHOLDER, size);
	return result;
}

#define MAKER(name, parameters, suffix_length, flags, arguments)                                   \
	WRAPPER(int, name, UNWRAP parameters)                                                      \
	{                                                                                          \
		return OR_ELSE(UNMOUNTED(make_unique(path, suffix_length, flags)),                 \
			       descriptor_opened(NEXT(name)(UNWRAP arguments), O_RDWR));           \
	}

#define MAKERS(suffix)                                                                             \
	MAKER(mkstemp##suffix, (char *path), 0, 0, (path))                                         \
	MAKER(mkostemp##suffix, (char *path, int flags), 0, flags, (path, flags))                  \
	MAKER(mkstemps##suffix, (char *path, int kept), kept, 0, (path, kept))                     \
	MAKER(mkostemps##suffix, (char *path, int kept, int flags), kept, flags,                   \
	      (path, kept, flags))

MAKERS()
MAKERS(64)

WRAPPER(char *, mkdtemp, char *path)
{
	int error = UNMOUNTED(make_unique(path, 0, A_DIRECTORY));

	if (error == TO_KERNEL)
		return NEXT(mkdtemp)(path);
	return error ? fail_with(error) : path;
}
