-- The first and the last window of which anything is known, up to now. It reads only the last hour's rows.
SELECT min(first) AS first, max(last) AS last
FROM (
    SELECT
        (SELECT if(count() = 0, NULL, toUnixTimestamp(min(window_start))) FROM attribution) AS first,
        toUnixTimestamp(maxOrNull(window_start)) AS last
    FROM attribution
    WHERE window_start <= {now:UInt32} AND window_start >= (
        SELECT max(hour)
        FROM (SELECT toStartOfHour(window_start) AS hour FROM attribution GROUP BY hour)
        WHERE hour <= {now:UInt32}
    )
    UNION ALL
    SELECT toUnixTimestamp(minOrNull(window_start)), toUnixTimestamp(maxOrNull(window_start))
    FROM coverage_revisions WHERE window_start <= {now:UInt32} AND status NOT IN ('unknown', 'removed')
)
