#include "hadafs/hdf5/errors.h"

#include <string.h>

#include "core/problem.h"
#include "hadafs/hdf5/door.h"
#include "hadafs/hdf5/driver.h"
#include "hadafs/plugin/host.h"

static __thread unsigned closings; /* and flushes, under way in this thread */
static __thread bool is_exiting;
static __thread struct problem held;

/* h5py picks its exception by the "errno = ", as in the messages of HDF5's own drivers. */
static void describe(struct problem *problem, const char *verb, const char *name, int error,
		     const char *cause)
{
	problem_set(problem, error, "unable to %s: errno = %d, error message = '%s', name = '%s'",
		    verb, -error, cause ?: strerror(-error), name);
}

static herr_t push(hid_t kind, const struct problem *problem)
{
	H5Epush2(H5E_DEFAULT, __FILE__, "the HADAFS driver", __LINE__, H5E_ERR_CLS, H5E_VFL, kind,
		 "%s", problem->text);
	return -1;
}

herr_t error_report(hid_t kind, const char *verb, const char *name, int error, const char *cause)
{
	struct problem problem;

	describe(&problem, verb, name, error, cause);
	return push(kind, &problem);
}

bool errors_are_held(void)
{
	return closings || is_exiting;
}

static void print_once(const char *name, int error)
{
	static __thread struct problem last;
	struct problem problem;

	problem_set(&problem, error, "%s: writes were lost: %s", name, strerror(-error));
	if (strcmp(problem.text, last.text) != 0)
		dprintf(STDERR_FILENO, "hadafs: %s\n", problem.text);
	last = problem;
}

herr_t error_report_when_safe(hid_t kind, const char *verb, const char *name, int error)
{
	if (!error)
		return 0;
	if (!errors_are_held())
		return error_report(kind, verb, name, error, NULL);
	if (closings && !held.text[0])
		describe(&held, verb, name, error, NULL);
	if (is_exiting)
		print_once(name, error);
	return 0;
}

int error_end_call(void)
{
	hid_t stack = H5Eget_current_stack(); /* the next calls would clear it */
	H5E_auto2_t handler = NULL;
	unsigned has_new_handler = 0;
	void *context = NULL;

	if (H5Eauto_is_v2(H5E_DEFAULT, &has_new_handler) >= 0 && has_new_handler)
		H5Eget_auto2(H5E_DEFAULT, &handler, &context);
	H5Eset_current_stack(stack);
	if (handler)
		handler(H5E_DEFAULT, context);
	return -1;
}

static int tell_held(hid_t kind, int result)
{
	if (--closings || !held.text[0])
		return result;
	push(kind, &held);
	held.text[0] = '\0';
	return error_end_call();
}

/* HDF5's own `function`, past the shim's and this library's. */
#define OWN(function) HOST(function, &hadafs_hdf5_door)

static bool has_this_driver(hid_t file)
{
	hid_t fapl = OWN(H5Fget_access_plist)(file);
	bool has = fapl >= 0 && H5Pget_driver(fapl) == driver_id();

	H5Pclose(fapl);
	return has;
}

/* HDF5 puts such a close off, with all its writes, until the last of the objects is closed. */
static bool has_objects_open(hid_t file)
{
	unsigned intent = 0;

	return H5Iget_type(file) == H5I_FILE && H5Fget_intent(file, &intent) >= 0 &&
	       (intent & H5F_ACC_RDWR) && H5Fget_obj_count(file, H5F_OBJ_ALL & ~H5F_OBJ_FILE) > 0;
}

int close_safely(closer *close, hid_t id)
{
	closings++;
	if (close == OWN(H5Fclose) && has_objects_open(id) && has_this_driver(id))
		OWN(H5Fflush)(id, H5F_SCOPE_LOCAL);

	int result = close(id);

	return tell_held(H5E_CLOSEERROR, result);
}

int flush_safely(flusher *flush, hid_t id, H5F_scope_t scope)
{
	closings++;

	int result = flush(id, scope);

	return tell_held(H5E_CANTFLUSH, result);
}

static void note_exit(void)
{
	is_exiting = true;
}

/* Handlers run last first, and HDF5 has registered its own by now. */
static void register_handler(void)
{
	atexit(note_exit);
}

void errors_prepare_for_exit(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_handler);
}

/* These stand in for HDF5's in a program that links the driver. */
#define DEFINE_CLOSER(function)                                                                    \
	EXPORTED int function(hid_t id)                                                            \
	{                                                                                          \
		closer *close = HOST(function, CALLER);                                            \
                                                                                                   \
		return close ? close_safely(close, id) : -1;                                       \
	}

EACH_CLOSER(DEFINE_CLOSER)

EXPORTED herr_t H5Fflush(hid_t id, H5F_scope_t scope)
{
	flusher *flush = HOST(H5Fflush, CALLER);

	return flush ? flush_safely(flush, id, scope) : -1;
}
