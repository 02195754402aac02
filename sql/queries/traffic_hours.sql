-- Part of other queries: the same, with the whole hours summed, which is quick and reaches beyond the detail's retention.
SELECT toUnixTimestamp(toStartOfHour(window_start)) AS time, $columns, sum(bytes) AS bytes, sum(packets) AS packets
FROM attribution
WHERE toStartOfHour(window_start) >= {first_hour:UInt32} AND toStartOfHour(window_start) < {last_hour:UInt32} AND $chosen
GROUP BY toStartOfHour(window_start), $columns
UNION ALL
SELECT toUnixTimestamp(window_start), $columns, bytes, packets
FROM attribution
WHERE (window_start >= {start:UInt32} AND window_start < {first_hour:UInt32}
    OR window_start >= {last_hour:UInt32} AND window_start < {until:UInt32}) AND $chosen
UNION ALL
SELECT toUnixTimestamp(start), $columns, bytes, packets
FROM traffic_archive
WHERE start >= {start:UInt32} AND start < {until:UInt32} AND $chosen
