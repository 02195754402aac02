-- The first and the last window of which anything is known, up to now.
SELECT min(first) AS first, max(last) AS last
FROM (
    SELECT toUnixTimestamp(minOrNull(window_start)) AS first, toUnixTimestamp(maxOrNull(window_start)) AS last
    FROM attribution WHERE window_start <= {now:UInt32}
    UNION ALL
    SELECT toUnixTimestamp(minOrNull(window_start)), toUnixTimestamp(maxOrNull(window_start))
    FROM coverage_revisions WHERE window_start <= {now:UInt32} AND status NOT IN ('unknown', 'removed')
)
