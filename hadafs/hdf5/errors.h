/*
 * Reporting on HDF5's error stack, without the crash that would follow a failed close.
 *
 * When closing an object fails, HDF5 frees it but keeps its identifier, and closes that again at
 * exit. So while a program's call to close something runs, the driver hides its failures from HDF5,
 * and the call reports the first of them once HDF5 is done. The same goes for H5Fflush(), whose
 * failure would leave HDF5 unable to close the file.
 */
#pragma once

#include <hdf5.h>
#include <stdbool.h>

/* The calls that may write as they close. All are `int function(hid_t)`. */
#define EACH_CLOSER(do)                                                                            \
	do                                                                                         \
	(H5Aclose) do(H5Dclose) do(H5Fclose) do(H5Gclose) do(H5Oclose) do(H5Tclose) do(H5Idec_ref)

typedef int closer(hid_t id);
typedef int flusher(hid_t id, H5F_scope_t scope);

/* Says that `verb` failed on the file `name`, and returns -1. `cause` may be NULL. */
herr_t error_report(hid_t kind, const char *verb, const char *name, int error, const char *cause);

/* The same if `error` is not 0, but while something is being closed it returns 0, to tell later. */
herr_t error_report_when_safe(hid_t kind, const char *verb, const char *name, int error);

bool errors_are_held(void);

/* Ends a failed call as HDF5 ends its own: the program's handler gets the stack. Returns -1. */
int error_end_call(void);

/* Each makes the call, and adds to its outcome what was held meanwhile. */
int close_safely(closer *close, hid_t id);
int flush_safely(flusher *flush, hid_t id, H5F_scope_t scope);

/* HDF5 closes what is left at exit. Failures then go to standard error. */
void errors_prepare_for_exit(void);
