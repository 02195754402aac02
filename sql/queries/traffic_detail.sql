-- Part of other queries: the rows of a span, window by window.
SELECT toUnixTimestamp(window_start) AS time, $columns, bytes, packets
FROM attribution
WHERE window_start >= {start:UInt32} AND window_start < {until:UInt32} AND $chosen
