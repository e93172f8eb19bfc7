/*
 * Preloaded, this gives an unmodified program the driver: it stands in for HDF5's calls that take a
 * file's name. A path outside HADAFS, or a list that names another driver, is passed on untouched.
 */
#include "hadafs/hdf5/door.h"
#include "hadafs/plugin/host.h"
#include "hadafs/plugin/route.h"

/* H5F_ACC_TRUNC and H5F_ACC_EXCL, whose own macros would call HDF5. */
#define CREATING_FLAGS 0x6U

/* The access list for one call. */
struct access {
	const struct door *door;
	hid_t given, used;
};

static const struct door *door_for(const char *name, const void *caller)
{
	struct path inside;

	return route_to_hadafs(name, &inside) ? door_open(host_symbol, caller) : NULL;
}

static struct access access_begin(const char *name, hid_t fapl, const void *caller)
{
	const struct door *door = door_for(name, caller);

	return (struct access){door, fapl, door ? door->stand_in(fapl) : fapl};
}

static void access_end(const struct access *access)
{
	if (access->used != access->given)
		access->door->release(access->used);
}

#define ACCESS __attribute__((cleanup(access_end))) struct access

/* Calls HDF5's own `function`, or fails if the process has no HDF5. */
#define PASS_ON(function, ...)                                                                     \
	({                                                                                         \
		__auto_type own = HOST(function, CALLER);                                          \
                                                                                                   \
		own ? own(__VA_ARGS__) : -1;                                                       \
	})

EXPORTED hid_t H5Fcreate(const char *name, unsigned flags, hid_t fcpl, hid_t fapl)
{
	ACCESS access = access_begin(name, fapl, CALLER);

	return PASS_ON(H5Fcreate, name, flags, fcpl, access.used);
}

EXPORTED hid_t H5Fopen(const char *name, unsigned flags, hid_t fapl)
{
	ACCESS access = access_begin(name, fapl, CALLER);

	return PASS_ON(H5Fopen, name, flags, access.used);
}

#if H5_VERSION_GE(1, 12, 0)
EXPORTED htri_t H5Fis_accessible(const char *name, hid_t fapl)
{
	ACCESS access = access_begin(name, fapl, CALLER);

	return PASS_ON(H5Fis_accessible, name, access.used);
}
#endif

#if H5_VERSION_GE(1, 14, 0)
EXPORTED herr_t H5Fdelete(const char *name, hid_t fapl)
{
	ACCESS access = access_begin(name, fapl, CALLER);

	return PASS_ON(H5Fdelete, name, access.used);
}
#endif

#if !H5_VERSION_GE(1, 12, 0) || !defined(H5_NO_DEPRECATED_SYMBOLS)
EXPORTED htri_t H5Fis_hdf5(const char *name)
{
	const struct door *door = door_for(name, CALLER);

	return door ? door->is_hdf5(name) : PASS_ON(H5Fis_hdf5, name);
}
#endif

static herr_t before_link(const char *parent, const char *group UNUSED, const char *child,
			  const char *object UNUSED, unsigned *flags, hid_t fapl, void *caller)
{
	const struct door *door = door_for(child[0] == '/' ? child : parent, caller);

	/* They are the parent's. HDF5 drops them if there is no callback, and else refuses them. */
	*flags &= ~CREATING_FLAGS;
	if (door)
		door->take_over(fapl);
	return 0;
}

/*
 * An external link is followed with its parent's driver, unless the program sets a list for links,
 * as h5py does. A file that was open by two drivers would be locked against itself.
 */
EXPORTED herr_t H5Pset_elink_fapl(hid_t lapl, hid_t fapl)
{
	H5L_elink_traverse_t callback = NULL;
	herr_t result = PASS_ON(H5Pset_elink_fapl, lapl, fapl);

	if (result >= 0 && PASS_ON(H5Pget_elink_cb, lapl, &callback, NULL) >= 0 && !callback)
		PASS_ON(H5Pset_elink_cb, lapl, before_link, CALLER);
	return result;
}

EXPORTED hid_t H5Fget_access_plist(hid_t file)
{
	const struct door *door = door_if_open(host_symbol, CALLER);
	hid_t fapl = PASS_ON(H5Fget_access_plist, file);

	if (door && fapl >= 0)
		door->conceal(fapl);
	return fapl;
}

static int close_by(closer *close, hid_t id, const void *caller)
{
	const struct door *door = door_if_open(host_symbol, caller);

	if (!close)
		return -1;
	return door ? door->close_safely(close, id) : close(id);
}

#define DEFINE_CLOSER(function)                                                                    \
	EXPORTED int function(hid_t id)                                                            \
	{                                                                                          \
		return close_by(HOST(function, CALLER), id, CALLER);                               \
	}

EACH_CLOSER(DEFINE_CLOSER)

EXPORTED herr_t H5Fflush(hid_t id, H5F_scope_t scope)
{
	const struct door *door = door_if_open(host_symbol, CALLER);
	flusher *flush = HOST(H5Fflush, CALLER);

	if (!flush)
		return -1;
	return door ? door->flush_safely(flush, id, scope) : flush(id, scope);
}
