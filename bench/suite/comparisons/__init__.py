"""Every comparison, in the order of the report. To add one, write its module and list it here."""
from . import (bandwidth, burst_buffer, crowd, formats, images, io500, million, monitoring,
               overhead, rdma, scaling, sharing, small, staging)

COMPARISONS = (
    bandwidth.COMPARISON,
    small.COMPARISON,
    io500.COMPARISON,
    *scaling.COMPARISONS,
    overhead.COMPARISON,
    crowd.COMPARISON,
    monitoring.COMPARISON,
    *burst_buffer.COMPARISONS,
    million.COMPARISON,
    staging.COMPARISON,
    sharing.COMPARISON,
    formats.COMPARISON,
    *images.COMPARISONS,
    rdma.COMPARISON,
)

# What --quick runs, as --only names it.
QUICK = ("data-4k-1", "data-1m-1", "meta", "round-trip", "random-read", "untar", "burst-1m",
         "burst-4k", "burst-meta")
