"""Every comparison, in the order of the report. To add one, write its module and list it here."""
from . import bandwidth, burst_buffer, formats, images, metadata, overhead, queries, staging
from . import crowd

COMPARISONS = (
    bandwidth.COMPARISON,
    metadata.COMPARISON,
    overhead.COMPARISON,
    crowd.COMPARISON,
    *burst_buffer.COMPARISONS,
    queries.COMPARISON,
    staging.COMPARISON,
    formats.COMPARISON,
    *images.COMPARISONS,
)
