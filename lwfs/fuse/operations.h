/* The handlers of the kernel's requests. libfuse's fuse_lowlevel.h has each one's contract. */
#pragma once

#include "lwfs/fuse/caller.h"

/* names.c */
void on_lookup(fuse_req_t fuse, fuse_ino_t parent, const char *name);
void on_forget(fuse_req_t fuse, fuse_ino_t number, uint64_t count);
void on_forget_multi(fuse_req_t fuse, size_t count, struct fuse_forget_data *forgets);
void on_mknod(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode, dev_t device);
void on_mkdir(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode);
void on_symlink(fuse_req_t fuse, const char *target, fuse_ino_t parent, const char *name);
void on_link(fuse_req_t fuse, fuse_ino_t number, fuse_ino_t parent, const char *name);
void on_unlink(fuse_req_t fuse, fuse_ino_t parent, const char *name);
void on_rmdir(fuse_req_t fuse, fuse_ino_t parent, const char *name);
void on_rename(fuse_req_t fuse, fuse_ino_t parent, const char *from_name, fuse_ino_t new_parent,
	       const char *to_name, unsigned flags);

/* Fills `entry`, and returns its node with a reference for the kernel, or NULL. */
struct node *enter_name(struct caller *caller, struct node *directory, const char *name,
			const struct attr *attr, struct fuse_entry_param *entry);

/* listing.c */
void on_readdir(fuse_req_t fuse, fuse_ino_t number, size_t size, off_t offset,
		struct fuse_file_info *info);
void on_readdirplus(fuse_req_t fuse, fuse_ino_t number, size_t size, off_t offset,
		    struct fuse_file_info *info);

/* attrs.c */
void on_getattr(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info);
void on_setattr(fuse_req_t fuse, fuse_ino_t number, struct stat *wanted, int which,
		struct fuse_file_info *info);
void on_readlink(fuse_req_t fuse, fuse_ino_t number);
void on_statfs(fuse_req_t fuse, fuse_ino_t number);

/* Asks the server, once it has all staged writes. */
int fetch_attr(struct caller *caller, struct node *node, struct attr *attr);

/* xattrs.c */
void on_getxattr(fuse_req_t fuse, fuse_ino_t number, const char *name, size_t size);
void on_listxattr(fuse_req_t fuse, fuse_ino_t number, size_t size);
void on_setxattr(fuse_req_t fuse, fuse_ino_t number, const char *name, const char *value,
		 size_t size, int flags);
void on_removexattr(fuse_req_t fuse, fuse_ino_t number, const char *name);

/* opens.c; the first and the last serve directories too */
void on_open(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info);
void on_create(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode,
	       struct fuse_file_info *info);
void on_flush(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info);
void on_release(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info);

/* The kernel names a lock owner only when it passes a program's own call straight through. */
static inline bool is_for_page_cache(const struct fuse_file_info *info)
{
	return !info->lock_owner;
}

/* writes.c */
void on_write(fuse_req_t fuse, fuse_ino_t number, const char *data, size_t size, off_t offset,
	      struct fuse_file_info *info);

/* data.c */
void on_read(fuse_req_t fuse, fuse_ino_t number, size_t size, off_t offset,
	     struct fuse_file_info *info);
void on_fsync(fuse_req_t fuse, fuse_ino_t number, int data_only, struct fuse_file_info *info);
void on_fallocate(fuse_req_t fuse, fuse_ino_t number, int mode, off_t offset, off_t length,
		  struct fuse_file_info *info);
void on_lseek(fuse_req_t fuse, fuse_ino_t number, off_t offset, int whence,
	      struct fuse_file_info *info);
void on_copy_file_range(fuse_req_t fuse, fuse_ino_t from, off_t from_offset,
			struct fuse_file_info *from_info, fuse_ino_t to, off_t to_offset,
			struct fuse_file_info *to_info, size_t length, int flags);

/* locks.c */
void on_getlk(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info, struct flock *range);
void on_setlk(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info, struct flock *range,
	      int may_wait);
void on_flock(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info, int operation);

/* grants.c */
void on_ioctl(fuse_req_t fuse, fuse_ino_t number, unsigned command, void *argument,
	      struct fuse_file_info *info, unsigned flags, const void *input, size_t input_size,
	      size_t output_size);
