-- Of the hosts that have reported since `known_since`, those that have not since `since`.
SELECT count() AS known, countIf(last < {since:UInt32}) AS silent, arraySlice(arraySort(groupArrayIf(host, last < {since:UInt32})), 1, 100) AS hosts
FROM (
    SELECT host, max(window_start) AS last
    FROM report_heads
    WHERE window_start >= {known_since:UInt32} AND window_start < {until:UInt32}
    GROUP BY host
)
