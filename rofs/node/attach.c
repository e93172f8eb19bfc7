/*
 * The kernel's squashfs reads a block at a time, past any cache. A loop device puts the source's
 * page cache and reading ahead in its way, so a SCSI disk gets one too.
 */
#include "rofs/node/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "rofs/node/tools.h"

#define LOOP_TRIES 100
#define MOUNT_FLAGS (MS_RDONLY | MS_NOSUID | MS_NODEV)

bool loop_is_attached(const struct loop *loop)
{
	AUTO_CLOSE int device = open(loop->device, O_RDONLY | O_CLOEXEC);
	struct loop_info64 status;

	return device >= 0 && !ioctl(device, LOOP_GET_STATUS64, &status) &&
	       !memcmp(status.lo_file_name, loop->mark, LO_NAME_SIZE);
}

/* Returns the device, open. Another process may take a free one first. */
static int loop_attach(struct loop *loop, const struct image *image, int file)
{
	AUTO_CLOSE int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
	struct loop_config settings = {
		.fd = (uint32_t)file,
		.info.lo_flags = LO_FLAGS_READ_ONLY | LO_FLAGS_AUTOCLEAR,
	};
	int error = control < 0 ? -errno : -EBUSY;

	snprintf(loop->mark, LO_NAME_SIZE, "rofs %s %d", image->id, getpid());
	memcpy(settings.info.lo_file_name, loop->mark, LO_NAME_SIZE);
	for (int tries = 0; (error == -EBUSY || error == -ENXIO) && tries < LOOP_TRIES; tries++) {
		snprintf(loop->device, sizeof(loop->device), "/dev/loop%d",
			 ioctl(control, LOOP_CTL_GET_FREE));

		AUTO_CLOSE int device = open(loop->device, O_RDONLY | O_CLOEXEC);

		if (device >= 0 && !ioctl(device, LOOP_CONFIGURE, &settings))
			return take_fd(&device);
		error = -errno;
	}
	return error;
}

/* Root's mount is open to all, as far as the modes go. That will not do for a user's own image. */
static bool needs_gate(const struct image *image)
{
	return image->owner != 0 && image->audience != AUDIENCE_EVERYONE;
}

/* An empty layer on top gives the top directory an owner and a mode that admit only the audience.
 */
static int mount_gated(const struct plan *plan, const char *device, const char *point)
{
	const struct image *image = &plan->access.image;
	struct path yard = mount_file(&plan->mount, "yard");
	struct path gate =
		path_format("uid=%lld,gid=%lld,mode=%s", image->owner, max(image->audience, 0),
			    image->audience < 0 ? "500" : "550");

	mkdir(yard.text, 0700);
	if (mount("rofs", yard.text, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700"))
		return -errno;
	bool failed = chdir(yard.text) || mkdir("gate", 0700) || mkdir("image", 0700) ||
		      mount("rofs", "gate", "tmpfs", MS_NOSUID | MS_NODEV, gate.text) ||
		      mount(device, "image", image_type_names[image->type], MOUNT_FLAGS, NULL) ||
		      mount("rofs", point, "overlay", MOUNT_FLAGS, "lowerdir=gate:image");
	int error = failed ? -errno : 0;

	if (chdir("/") || !umount2(yard.text, MNT_DETACH))
		rmdir(yard.text);
	return error;
}

/* It mounts on a descriptor, since others may be able to put a link in the mount point's place. */
static int attach_by_kernel(struct plan *plan, int file, struct loop *loop, struct problem *problem)
{
	const struct image *image = &plan->access.image;
	const char *type = image_type_names[image->type], *path = plan->mount.point.text;
	AUTO_CLOSE int point = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	AUTO_CLOSE int device = point < 0 ? -errno : loop_attach(loop, image, file);
	struct path place = path_format("/proc/self/fd/%d", point);
	int error = min(device, 0);

	if (!error && needs_gate(image))
		error = mount_gated(plan, loop->device, place.text);
	else if (!error && mount(loop->device, place.text, type, MOUNT_FLAGS, NULL))
		error = -errno;
	if (error) {
		loop->device[0] = '\0';
		return problem_set(
			problem, error,
			"cannot mount %s on %s: %s; check that the kernel has loop and %s",
			label_text(&image->label).text, path, strerror(-error), type);
	}
	snprintf(plan->mount.type, sizeof(plan->mount.type), "%s",
		 needs_gate(image) ? "overlay" : type);
	return 0;
}

static int attach_by_squashfuse(struct plan *plan, const struct source *source,
				struct problem *problem)
{
	struct label_text label = label_text(&plan->access.image.label);
	struct path options = path_format("ro,nosuid,nodev,subtype=rofs,fsname=%s%s", label.text,
					  geteuid() ? "" : ",allow_other,default_permissions");
	const char *point = plan->mount.point.text;
	struct problem cause;
	int error = tool_run((const char *[]){"squashfuse_ll", "-o", options.text,
					      source->path.text, point, NULL},
			     &cause);

	if (error || !is_mounted(point))
		return problem_set(problem, error ?: -EIO, "cannot mount %s on %s: %.500s",
				   label.text, point, error ? cause.text : "squashfuse failed");
	snprintf(plan->mount.type, sizeof(plan->mount.type), "%s", ROFS_FUSE_TYPE);
	return 0;
}

int attach(struct plan *plan, const struct source *source, int file, struct loop *loop,
	   struct problem *problem)
{
	const struct image *image = &plan->access.image;

	if (geteuid() != 0)
		return attach_by_squashfuse(plan, source, problem);
	int error = attach_by_kernel(plan, file, loop, problem);
	bool lacks_driver = error == -ENODEV || error == -ENOENT || error == -EPERM;

	if (lacks_driver && image->type == IMAGE_SQUASHFS && !needs_gate(image) &&
	    !attach_by_squashfuse(plan, source, NULL))
		return 0;
	return error;
}
