"""Every comparison, in the order of the report. To add one, write its module and list it here."""
from . import (bandwidth, burst_buffer, crowd, formats, images, metadata, monitoring, overhead,
               queries, rdma, sharing, staging)

COMPARISONS = (
    bandwidth.COMPARISON,
    metadata.COMPARISON,
    overhead.COMPARISON,
    crowd.COMPARISON,
    monitoring.COMPARISON,
    *burst_buffer.COMPARISONS,
    queries.COMPARISON,
    staging.COMPARISON,
    sharing.COMPARISON,
    formats.COMPARISON,
    *images.COMPARISONS,
    rdma.COMPARISON,
)
