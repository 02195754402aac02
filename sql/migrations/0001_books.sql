-- Every statement can be run again, so a migration that was cut short is simply repeated.
-- An insert's token is checked against the last 10,000 inserts, which is days of one-minute windows.

CREATE TABLE IF NOT EXISTS loaded (
    target UUID COMMENT 'The table here. A table that is made anew starts with no cursor.',
    source String COMMENT 'The UUID of the Iceberg table that it follows',
    writer String,
    batch Int64 COMMENT 'All batches of the writer through this one are here',
    checksum Int64 COMMENT 'Of those batches, to tell them from others with the same numbers'
) ENGINE = ReplacingMergeTree(batch)
ORDER BY (target, source, writer)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'How far each table has followed Iceberg';

-- A flow's windows within an hour lie side by side, which is what makes the names compress.
CREATE TABLE IF NOT EXISTS attribution (
    window_start DateTime('UTC') CODEC(Delta, ZSTD(1)),
    src_site LowCardinality(String) COMMENT 'Where the bytes came from',
    dst_site LowCardinality(String) COMMENT 'Where they went',
    user LowCardinality(String),
    program LowCardinality(String),
    workflow LowCardinality(String),
    job String CODEC(ZSTD(1)),
    account LowCardinality(String) COMMENT 'Who pays',
    cluster LowCardinality(String),
    source LowCardinality(String) COMMENT 'socket, nfs, or the name of a service',
    host LowCardinality(String) COMMENT 'Where it was seen or asked for' CODEC(ZSTD(1)),
    role LowCardinality(String) COMMENT 'The part of the host: client or server',
    proto LowCardinality(String),
    peer LowCardinality(String) COMMENT 'The other end' CODEC(ZSTD(1)),
    port UInt16 COMMENT 'The port of the server' CODEC(ZSTD(1)),
    detail String COMMENT 'The NFS export, or the name of the data' CODEC(ZSTD(1)),
    file String COMMENT 'Within the NFS export, for the heaviest files of each host' CODEC(ZSTD(1)),
    bytes Int64 COMMENT 'IP bytes. Negative in a correction.' CODEC(T64, ZSTD(1)),
    packets Int64 CODEC(T64, ZSTD(1)),
    variance Int64 COMMENT 'From sampling: the standard error is 1000 * sqrt(sum(variance)) bytes' CODEC(T64, ZSTD(1)),
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toYYYYMM(window_start)
PRIMARY KEY (toStartOfHour(window_start), src_site, dst_site, user, workflow)
ORDER BY (toStartOfHour(window_start), src_site, dst_site, user, workflow, program, job, host, peer, port, window_start)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'Every byte, once. Append-only: use sum(bytes).';

CREATE TABLE IF NOT EXISTS attribution_hourly (
    hour DateTime('UTC'),
    src_site LowCardinality(String),
    dst_site LowCardinality(String),
    user LowCardinality(String),
    program LowCardinality(String),
    workflow LowCardinality(String),
    job String CODEC(ZSTD(1)),
    account LowCardinality(String),
    cluster LowCardinality(String),
    source LowCardinality(String),
    bytes Int64 CODEC(T64, ZSTD(1)),
    packets Int64 CODEC(T64, ZSTD(1)),
    variance Int64 COMMENT 'From sampling: the standard error is 1000 * sqrt(sum(variance)) bytes' CODEC(T64, ZSTD(1)),
    writer LowCardinality(String),
    batch Int64 CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toYYYYMM(hour)
ORDER BY (hour, src_site, dst_site, user, workflow)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'attribution by hour, as of the last maintenance. Use sum(bytes).';

CREATE TABLE IF NOT EXISTS attribution_daily (
    day DateTime('UTC'),
    src_site LowCardinality(String),
    dst_site LowCardinality(String),
    user LowCardinality(String),
    program LowCardinality(String),
    workflow LowCardinality(String),
    job String CODEC(ZSTD(1)),
    account LowCardinality(String),
    cluster LowCardinality(String),
    source LowCardinality(String),
    bytes Int64 CODEC(T64, ZSTD(1)),
    packets Int64 CODEC(T64, ZSTD(1)),
    variance Int64 COMMENT 'From sampling: the standard error is 1000 * sqrt(sum(variance)) bytes' CODEC(T64, ZSTD(1)),
    writer LowCardinality(String),
    batch Int64 CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toYYYYMM(day)
ORDER BY (day, src_site, dst_site, user, workflow)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'attribution by UTC day, as of the last maintenance. Use sum(bytes).';

CREATE TABLE IF NOT EXISTS coverage_revisions (
    window_start DateTime('UTC'),
    link LowCardinality(String),
    src_site LowCardinality(String),
    dst_site LowCardinality(String),
    attributed_bytes Int64 COMMENT 'Booked bytes + packets x framing',
    switch_bytes Nullable(Int64),
    ratio Nullable(Float64) COMMENT 'attributed_bytes / switch_bytes',
    utilization Nullable(Float64) COMMENT 'switch_bytes as a part of the capacity',
    status LowCardinality(String) COMMENT 'ok, gap, over, idle or unknown',
    fullest_port LowCardinality(String) COMMENT 'The device and interface that is nearest to its own capacity',
    port_utilization Nullable(Float64) COMMENT 'Its bytes as a part of that capacity',
    revision Int64,
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(window_start)
ORDER BY (link, src_site, dst_site, window_start)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS coverage AS
SELECT * EXCEPT (writer, batch) FROM coverage_revisions FINAL WHERE status != 'removed';

CREATE TABLE IF NOT EXISTS service_check_changes (
    window_start DateTime('UTC'),
    service LowCardinality(String),
    src_site LowCardinality(String),
    dst_site LowCardinality(String),
    open_seconds Int64 COMMENT 'The started transfers take payload that is measured within this time',
    measured_bytes Int64 COMMENT 'Payload that the sensors saw',
    booked_bytes Int64 COMMENT 'Booked to requesters',
    unclaimed_bytes Int64 COMMENT 'Paced payload that no transfer could take',
    started_transfers Int64 COMMENT 'Paced transfers that start in the window',
    started_bytes Int64 COMMENT 'Their sizes, as logged',
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toYYYYMM(window_start)
ORDER BY (window_start, service, src_site, dst_site)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS service_check AS
SELECT
    window_start, service, src_site, dst_site,
    sum(measured_bytes) AS measured_bytes,
    sum(booked_bytes) AS booked_bytes,
    sum(unclaimed_bytes) AS unclaimed_bytes
FROM service_check_changes
GROUP BY window_start, service, src_site, dst_site
HAVING (measured_bytes, booked_bytes, unclaimed_bytes) != (0, 0, 0);

-- With no later payload the join gives the time 0.
CREATE VIEW IF NOT EXISTS waiting_transfers AS
SELECT window_start, service, src_site, dst_site, sum(started.number) AS transfers, sum(started.size) AS bytes
FROM (
    SELECT window_start, service, src_site, dst_site, open_seconds, sum(started_transfers) AS number, sum(started_bytes) AS size
    FROM service_check_changes
    WHERE started_transfers != 0 OR started_bytes != 0
    GROUP BY ALL
    HAVING number > 0
) AS started
ASOF LEFT JOIN (
    SELECT window_start AS measured_at, service, src_site, dst_site FROM service_check WHERE measured_bytes > 0
) AS measured
ON started.service = measured.service AND started.src_site = measured.src_site AND started.dst_site = measured.dst_site
    AND started.window_start <= measured.measured_at
WHERE ifNull(measured_at, toDateTime(0)) < window_start OR measured_at >= window_start + open_seconds
GROUP BY ALL
COMMENT 'Paced transfers of which nothing is booked, since no sensor has reported their payload';

CREATE TABLE IF NOT EXISTS report_heads (
    window_start DateTime('UTC'),
    host LowCardinality(String),
    run String,
    cluster LowCardinality(String),
    window_seconds Int64,
    observed_seconds Nullable(Float64),
    sensors Array(LowCardinality(String)),
    hooks Array(LowCardinality(String)) COMMENT 'The kernel hooks that the sensor had attached',
    flow_count Int64,
    bytes Int64 COMMENT 'All bytes in the report, counted or not',
    lost_bytes Int64 COMMENT 'Seen by the sensor, but with no room to count them by flow',
    dropped_records Int64 COMMENT 'Dropped from a full spool since the sensor started',
    clock_offset_seconds Nullable(Float64) COMMENT 'How far the clock of the host is ahead of that of the broker',
    received_at DateTime64(6, 'UTC'),
    digest Int64,
    precedence UInt128 MATERIALIZED bitShiftLeft(toUInt128(bytes), 64) + toUInt128(digest),
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1)),
    INDEX lately booked_at TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(precedence)
PARTITION BY toYYYYMM(window_start)
ORDER BY (window_start, host, run)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS sensor_health AS
SELECT
    window_start, host, run, cluster, sensors, hooks, observed_seconds, flow_count, lost_bytes, dropped_records,
    received_at,
    round(toFloat64(received_at) - toFloat64(window_start) - window_seconds, 3) AS delay_seconds,
    clock_offset_seconds
FROM report_heads FINAL;

CREATE TABLE IF NOT EXISTS rejects (
    rejected_at DateTime64(6, 'UTC'),
    origin String COMMENT 'file:line, or topic[partition]@offset',
    reason String,
    text String COMMENT 'The record, cut after 64 KiB' CODEC(ZSTD(1)),
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toYYYYMM(rejected_at)
ORDER BY rejected_at
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'Each record that was refused, once';

CREATE TABLE IF NOT EXISTS alert_changes (
    changed_at DateTime64(6, 'UTC'),
    id String COMMENT 'The same from firing to resolving',
    kind LowCardinality(String),
    link LowCardinality(String),
    src_site LowCardinality(String),
    dst_site LowCardinality(String),
    state LowCardinality(String) COMMENT 'firing or resolved',
    since DateTime64(6, 'UTC') COMMENT 'The start of the first window that showed it',
    fired_at DateTime64(6, 'UTC'),
    resolved_at Nullable(DateTime64(6, 'UTC')),
    summary String,
    details String COMMENT 'JSON: the causes, or the top workflows',
    notified Array(String) COMMENT 'The receivers that have been told of this state',
    writer LowCardinality(String),
    batch Int64,
    booked_at DateTime64(6, 'UTC')
) ENGINE = MergeTree
PARTITION BY toYYYYMM(changed_at)
ORDER BY (id, batch)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS alerts AS
SELECT * EXCEPT (writer, batch, booked_at) FROM alert_changes ORDER BY id, batch DESC, state DESC LIMIT 1 BY id
COMMENT 'Each alert as it stands';
