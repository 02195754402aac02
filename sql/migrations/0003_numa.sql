CREATE TABLE IF NOT EXISTS numa (
    window_start DateTime('UTC') COMMENT 'The start of the window, in UTC' CODEC(Delta, ZSTD(1)),
    host LowCardinality(String) COMMENT 'The name of the reporting host',
    cluster LowCardinality(String) COMMENT 'As the sensor gave it',
    cgroup String COMMENT 'The top cgroup of the container or job' CODEC(ZSTD(1)),
    job String COMMENT 'The id that the scheduler gave' CODEC(ZSTD(1)),
    account LowCardinality(String) COMMENT 'The namespace of a pod',
    workflow LowCardinality(String) COMMENT 'The owner of a pod',
    pinning LowCardinality(String) COMMENT 'At the end of the window: socket, cpu only, memory only, mismatched or none',
    pages_migrated Int64 COMMENT 'Base pages that NUMA balancing moved' CODEC(T64, ZSTD(1)),
    migration_ns Int64 COMMENT 'The time that took' CODEC(T64, ZSTD(1)),
    local_faults Int64 COMMENT 'Hint faults on the node of the CPU' CODEC(T64, ZSTD(1)),
    remote_faults Int64 COMMENT 'Hint faults on another node' CODEC(T64, ZSTD(1)),
    reports Int64 COMMENT '1, or -1 in a correction' CODEC(T64, ZSTD(1)),
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 COMMENT 'The number of that commit' CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toYYYYMM(window_start)
ORDER BY (toStartOfHour(window_start), host, cgroup, window_start)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'What NUMA balancing did to each workload. Append-only: use sums.';
