-- Every statement can be run again, so a migration that was cut short is simply repeated.
-- An insert's token is checked against the last 10,000 inserts, which is days of one-minute windows.

CREATE TABLE IF NOT EXISTS loaded (
    target UUID COMMENT 'The table here. A table that is made anew starts with no cursor.',
    source String COMMENT 'The UUID of the Iceberg table that it follows',
    writer String COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 COMMENT 'All batches of the writer through this one are here',
    checksum Int64 COMMENT 'Of those batches, to tell them from others with the same numbers'
) ENGINE = ReplacingMergeTree(batch)
ORDER BY (target, source, writer)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'How far each table has followed Iceberg';

-- A flow's windows within an hour lie side by side, which is what makes the names compress.
CREATE TABLE IF NOT EXISTS attribution (
    window_start DateTime('UTC') COMMENT 'The start of the window, in UTC' CODEC(Delta, ZSTD(1)),
    src_site LowCardinality(String) COMMENT 'Where the bytes came from',
    dst_site LowCardinality(String) COMMENT 'Where they went',
    user LowCardinality(String) COMMENT 'The login name, or the uid',
    program LowCardinality(String) COMMENT 'The program, or the script of an interpreter',
    workflow LowCardinality(String) COMMENT 'A run that spans many jobs',
    job String COMMENT 'The id that the scheduler gave' CODEC(ZSTD(1)),
    account LowCardinality(String) COMMENT 'Who pays',
    cluster LowCardinality(String) COMMENT 'As the sensor or the log gave it',
    source LowCardinality(String) COMMENT 'socket, nfs, or the name of a service',
    host LowCardinality(String) COMMENT 'Where it was seen or asked for' CODEC(ZSTD(1)),
    role LowCardinality(String) COMMENT 'The part of the host: client or server',
    proto LowCardinality(String) COMMENT 'tcp or udp',
    peer LowCardinality(String) COMMENT 'The other end' CODEC(ZSTD(1)),
    port UInt16 COMMENT 'The port of the server' CODEC(ZSTD(1)),
    detail String COMMENT 'The NFS export, or the name of the data' CODEC(ZSTD(1)),
    file String COMMENT 'Within the NFS export, for the heaviest files of each host' CODEC(ZSTD(1)),
    bytes Int64 COMMENT 'IP bytes. Negative in a correction.' CODEC(T64, ZSTD(1)),
    packets Int64 COMMENT 'None for the payload of a transfer' CODEC(T64, ZSTD(1)),
    variance Int64 COMMENT 'From sampling: the standard error is 1000 * sqrt(sum(variance)) bytes' CODEC(T64, ZSTD(1)),
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 COMMENT 'The number of that commit' CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1)),
    -- ClickHouse reads this in place of the table when a query needs nothing finer.
    PROJECTION by_hour (
        SELECT toStartOfHour(window_start), src_site, dst_site, user, workflow, program, account, cluster, source, sum(bytes), sum(packets)
        GROUP BY toStartOfHour(window_start), src_site, dst_site, user, workflow, program, account, cluster, source
    )
) ENGINE = MergeTree
PARTITION BY toYYYYMM(window_start)
PRIMARY KEY (toStartOfHour(window_start), src_site, dst_site, user, workflow)
ORDER BY (toStartOfHour(window_start), src_site, dst_site, user, workflow, program, job, host, peer, port, window_start)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'Every byte, once. Append-only: use sum(bytes).';

CREATE TABLE IF NOT EXISTS attribution_hourly (
    hour DateTime('UTC') COMMENT 'The start of the hour, in UTC',
    src_site LowCardinality(String) COMMENT 'Where the bytes came from',
    dst_site LowCardinality(String) COMMENT 'Where they went',
    user LowCardinality(String) COMMENT 'The login name, or the uid',
    program LowCardinality(String) COMMENT 'The program, or the script of an interpreter',
    workflow LowCardinality(String) COMMENT 'A run that spans many jobs',
    job String COMMENT 'The id that the scheduler gave' CODEC(ZSTD(1)),
    account LowCardinality(String) COMMENT 'Who pays',
    cluster LowCardinality(String) COMMENT 'As the sensor or the log gave it',
    source LowCardinality(String) COMMENT 'socket, nfs, or the name of a service',
    bytes Int64 COMMENT 'IP bytes. Negative in a correction.' CODEC(T64, ZSTD(1)),
    packets Int64 COMMENT 'None for the payload of a transfer' CODEC(T64, ZSTD(1)),
    variance Int64 COMMENT 'From sampling: the standard error is 1000 * sqrt(sum(variance)) bytes' CODEC(T64, ZSTD(1)),
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 COMMENT 'The number of that commit' CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toYYYYMM(hour)
ORDER BY (hour, src_site, dst_site, user, workflow)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'attribution by hour, as of the last maintenance. Use sum(bytes).';

CREATE TABLE IF NOT EXISTS attribution_daily (
    day DateTime('UTC') COMMENT 'The start of the UTC day',
    src_site LowCardinality(String) COMMENT 'Where the bytes came from',
    dst_site LowCardinality(String) COMMENT 'Where they went',
    user LowCardinality(String) COMMENT 'The login name, or the uid',
    program LowCardinality(String) COMMENT 'The program, or the script of an interpreter',
    workflow LowCardinality(String) COMMENT 'A run that spans many jobs',
    job String COMMENT 'The id that the scheduler gave' CODEC(ZSTD(1)),
    account LowCardinality(String) COMMENT 'Who pays',
    cluster LowCardinality(String) COMMENT 'As the sensor or the log gave it',
    source LowCardinality(String) COMMENT 'socket, nfs, or the name of a service',
    bytes Int64 COMMENT 'IP bytes. Negative in a correction.' CODEC(T64, ZSTD(1)),
    packets Int64 COMMENT 'None for the payload of a transfer' CODEC(T64, ZSTD(1)),
    variance Int64 COMMENT 'From sampling: the standard error is 1000 * sqrt(sum(variance)) bytes' CODEC(T64, ZSTD(1)),
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 COMMENT 'The number of that commit' CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toYYYYMM(day)
ORDER BY (day, src_site, dst_site, user, workflow)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'attribution by UTC day, as of the last maintenance. Use sum(bytes).';

CREATE TABLE IF NOT EXISTS coverage_revisions (
    window_start DateTime('UTC') COMMENT 'The start of the window, in UTC',
    link LowCardinality(String) COMMENT 'Its name in the configuration',
    src_site LowCardinality(String) COMMENT 'Where the bytes came from',
    dst_site LowCardinality(String) COMMENT 'Where they went',
    attributed_bytes Int64 COMMENT 'Booked bytes + packets x framing',
    switch_bytes Nullable(Int64) COMMENT 'NULL when unknown',
    ratio Nullable(Float64) COMMENT 'attributed_bytes / switch_bytes',
    utilization Nullable(Float64) COMMENT 'switch_bytes as a part of the capacity',
    status LowCardinality(String) COMMENT 'ok, gap, over, idle or unknown',
    fullest_port LowCardinality(String) COMMENT 'The device and interface that is nearest to its own capacity',
    port_utilization Nullable(Float64) COMMENT 'Its bytes as a part of that capacity',
    revision Int64 COMMENT 'The highest stands',
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 COMMENT 'The number of that commit' CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(window_start)
ORDER BY (link, src_site, dst_site, window_start)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS coverage AS
SELECT * EXCEPT (writer, batch) FROM coverage_revisions FINAL WHERE status != 'removed';

CREATE TABLE IF NOT EXISTS service_check_changes (
    window_start DateTime('UTC') COMMENT 'The start of the window, in UTC',
    service LowCardinality(String) COMMENT 'Its name in the configuration',
    src_site LowCardinality(String) COMMENT 'Where the bytes came from',
    dst_site LowCardinality(String) COMMENT 'Where they went',
    open_seconds Int64 COMMENT 'The started transfers take payload that is measured within this time',
    measured_bytes Int64 COMMENT 'Payload that the sensors saw',
    booked_bytes Int64 COMMENT 'Booked to requesters',
    unclaimed_bytes Int64 COMMENT 'Paced payload that no transfer could take',
    started_transfers Int64 COMMENT 'Paced transfers that start in the window',
    started_bytes Int64 COMMENT 'Their sizes, as logged',
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 COMMENT 'The number of that commit' CODEC(ZSTD(1)),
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
    window_start DateTime('UTC') COMMENT 'The start of the window, in UTC',
    host LowCardinality(String) COMMENT 'The name of the reporting host',
    run String COMMENT 'One life of the sensor',
    cluster LowCardinality(String) COMMENT 'As the sensor or the log gave it',
    window_seconds Int64 COMMENT 'The length of the window',
    observed_seconds Nullable(Float64) COMMENT 'How much of it was watched',
    sensors Array(LowCardinality(String)) COMMENT 'socket, nfs and numa',
    hooks Array(LowCardinality(String)) COMMENT 'The kernel hooks that the sensor had attached',
    listeners Array(LowCardinality(String)) COMMENT 'Where workflows served: [workflow, user, address, port] in JSON',
    flow_count Int64 COMMENT 'Flows in the report',
    bytes Int64 COMMENT 'All bytes in the report, counted or not',
    lost_bytes Int64 COMMENT 'Seen by the sensor, but with no room to count them by flow',
    dropped_records Int64 COMMENT 'Dropped from a full spool since the sensor started',
    clock_offset_seconds Nullable(Float64) COMMENT 'How far the clock of the host is ahead of that of the broker',
    received_at DateTime64(6, 'UTC') COMMENT 'When it reached the broker or the spool',
    digest Int64 COMMENT 'Of its content',
    precedence UInt128 MATERIALIZED bitShiftLeft(toUInt128(bytes), 64) + toUInt128(digest),
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 COMMENT 'The number of that commit' CODEC(ZSTD(1)),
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
    rejected_at DateTime64(6, 'UTC') COMMENT 'When it arrived',
    origin String COMMENT 'file:line, or topic[partition]@offset',
    reason String COMMENT 'Why it was refused',
    text String COMMENT 'The record, cut after 64 KiB' CODEC(ZSTD(1)),
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 COMMENT 'The number of that commit' CODEC(ZSTD(1)),
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written' CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toYYYYMM(rejected_at)
ORDER BY rejected_at
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'Each record that was refused, once';

CREATE TABLE IF NOT EXISTS alert_changes (
    changed_at DateTime64(6, 'UTC') COMMENT 'When the alert changed',
    id String COMMENT 'The same from firing to resolving',
    kind LowCardinality(String) COMMENT 'The rule that raised it',
    link LowCardinality(String) COMMENT 'Its name in the configuration',
    src_site LowCardinality(String) COMMENT 'Where the bytes came from',
    dst_site LowCardinality(String) COMMENT 'Where they went',
    state LowCardinality(String) COMMENT 'firing or resolved',
    since DateTime64(6, 'UTC') COMMENT 'The start of the first window that showed it',
    fired_at DateTime64(6, 'UTC') COMMENT 'When it was raised',
    resolved_at Nullable(DateTime64(6, 'UTC')) COMMENT 'NULL while it is open',
    summary String COMMENT 'What a person is told',
    details String COMMENT 'JSON: the causes, or the top workflows',
    notified Array(String) COMMENT 'The receivers that have been told of this state',
    writer LowCardinality(String) COMMENT 'With batch, names the Iceberg commit that the row came from',
    batch Int64 COMMENT 'The number of that commit',
    booked_at DateTime64(6, 'UTC') COMMENT 'When the row was written'
) ENGINE = MergeTree
PARTITION BY toYYYYMM(changed_at)
ORDER BY (id, batch)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS alerts AS
SELECT * EXCEPT (writer, batch, booked_at) FROM alert_changes ORDER BY id, batch DESC, state DESC LIMIT 1 BY id
COMMENT 'Each alert as it stands';
