#include "rofs/server/extents.h"

#include <sqfs/block.h>
#include <sqfs/compressor.h>
#include <sqfs/dir_reader.h>
#include <sqfs/frag_table.h>
#include <sqfs/inode.h>
#include <sqfs/io.h>
#include <sqfs/super.h>

#define TABLES_MOST (16 * MIB) /* larger ones are left to be read as they are needed */
#define GAP_MOST ((json_int_t)MIB)
#define NO_FRAGMENT 0xffffffff

static void add(struct image *image, uint64_t offset, uint64_t length)
{
	json_int_t start = (json_int_t)offset, end;

	if (!length || offset > (uint64_t)image->size || length > (uint64_t)image->size - offset)
		return;
	end = start + (json_int_t)length;
	for (struct extent *near = image->extents; near < image->extents + image->extent_count;
	     near++) {
		json_int_t near_end = near->offset + near->length;

		if (start <= near_end + GAP_MOST && end >= near->offset - GAP_MOST) {
			near->offset = min(near->offset, start);
			near->length = max(near_end, end) - near->offset;
			return;
		}
	}
	if (image->extent_count < IMAGE_EXTENTS_MAX)
		image->extents[image->extent_count++] = (struct extent){start, end - start};
}

static void add_file(struct image *image, const sqfs_inode_generic_t *inode,
		     sqfs_frag_table_t *fragments)
{
	sqfs_u32 index, offset;
	sqfs_fragment_t fragment;
	sqfs_u64 start, length = 0;

	if (sqfs_inode_get_file_block_start(inode, &start) ||
	    sqfs_inode_get_frag_location(inode, &index, &offset))
		return;
	for (size_t i = 0; i < sqfs_inode_get_file_block_count(inode); i++)
		length += SQFS_ON_DISK_BLOCK_SIZE(inode->extra[i]);
	add(image, start, length);
	if (index != NO_FRAGMENT && !sqfs_frag_table_lookup(fragments, index, &fragment))
		add(image, fragment.start_offset, SQFS_ON_DISK_BLOCK_SIZE(fragment.size));
}

static void add_files(struct image *image, sqfs_file_t *file, const sqfs_super_t *super,
		      const struct order *order)
{
	sqfs_frag_table_t *fragments = sqfs_frag_table_create(0);
	sqfs_compressor_t *compressor = NULL;
	sqfs_dir_reader_t *reader = NULL;
	sqfs_compressor_config_t settings;

	if (fragments &&
	    !sqfs_compressor_config_init(&settings, super->compression_id, super->block_size,
					 SQFS_COMP_FLAG_UNCOMPRESS) &&
	    !sqfs_compressor_create(&settings, &compressor) &&
	    !sqfs_frag_table_read(fragments, file, super, compressor))
		reader = sqfs_dir_reader_create(super, compressor, file, 0);
	for (; reader && order; order = order->hh.next) {
		sqfs_inode_generic_t *inode = NULL;

		if (order->is_found &&
		    !sqfs_dir_reader_find_by_path(reader, NULL, order->path, &inode)) {
			add_file(image, inode, fragments);
			sqfs_free(inode);
		}
	}
	sqfs_destroy(reader);
	sqfs_destroy(compressor);
	sqfs_destroy(fragments);
}

void extents_find(const char *path, const struct order *order, struct image *image)
{
	sqfs_file_t *file = sqfs_open_file(path, SQFS_FILE_OPEN_READ_ONLY);
	sqfs_super_t super;

	if (file && !sqfs_super_read(&super, file)) {
		if (super.bytes_used - super.inode_table_start <= TABLES_MOST)
			add(image, super.inode_table_start,
			    super.bytes_used - super.inode_table_start);
		if (order)
			add_files(image, file, &super, order);
	}
	sqfs_destroy(file);
}
