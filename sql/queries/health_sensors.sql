-- Each host's reports in a span. Those with a fault come first.
SELECT
    host,
    multiIf(last_window < {stale:UInt32}, 'silent', lost_bytes > 0, 'lost counts', dropped_records > 0, 'dropped reports',
        abs(ifNull(clock_offset_seconds, 0)) > {window:UInt32} / 4, 'clock off', 'ok') AS state,
    last_window, windows, sensors, lost_bytes, dropped_records, clock_offset_seconds, delay_seconds,
    count() OVER () AS hosts,
    countIf(state != 'ok') OVER () AS faulty
FROM (
    SELECT
        host,
        toUnixTimestamp(max(window_start)) AS last_window,
        uniqExact(window_start) AS windows,
        argMax(h.sensors, window_start) AS sensors,
        sum(h.lost_bytes) AS lost_bytes,
        max(h.dropped_records) - min(h.dropped_records) AS dropped_records,
        argMax(h.clock_offset_seconds, window_start) AS clock_offset_seconds,
        argMax(h.delay_seconds, window_start) AS delay_seconds
    FROM sensor_health AS h
    WHERE window_start >= {since:UInt32} AND window_start < {until:UInt32}
    GROUP BY host
)
ORDER BY state = 'ok', host
LIMIT {limit:UInt32}
