/*
 * The NetCDF-C plugin for HADAFS. Linked or preloaded, it takes part in nc_create() and nc_open()
 * of any path on HADAFS. A program needs nothing from this header for that: see hadafs-plugins(7).
 */
#ifndef HADAFS_NETCDF_H
#define HADAFS_NETCDF_H

#include <netcdf.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Sets `*is_served` to 1 if the plugin opened the file that `ncid` is in, else to 0. Returns
 * NC_NOERR, or NetCDF's error for a bad `ncid`.
 */
__attribute__((visibility("default"))) int nc_inq_hadafs(int ncid, int *is_served);

#ifdef __cplusplus
}
#endif

#endif
